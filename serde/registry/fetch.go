package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/troupe-go/troupe/serde/internal/conceal"
	"github.com/troupe-go/troupe/serde/internal/frame"
)

const (
	// maxReferenceDepth ends a cycle, which no registry should have allowed.
	maxReferenceDepth = 64
	// latest stands for the number of a subject's latest version.
	latest = -1
)

var errNoGUIDs = errors.New("the registry does not name schemas by GUID")

// registered is a schema as the registry holds it, with all that it refers to.
type registered struct {
	id     int
	kind   Type
	schema Schema
}

// byID returns a schema with its subject, whose context is that of its references.
func (c *Client) byID(ctx context.Context, scoped scopedID) (found sr.SubjectSchema, err error) {
	if scoped.id.IsGUID {
		found, err = c.byGUID(ctx, scoped.id.String())
	} else {
		found, err = ask(sr.WithParams(ctx, sr.Subject(scoped.subject)), c, func(ctx context.Context, server *sr.Client) (found sr.SubjectSchema, err error) {
			// SchemaByID would drop the answer's subject.
			err = server.Do(ctx, http.MethodGet, "/schemas/ids/"+scoped.id.String(), nil, &found)
			return found, err
		})
		found.ID = int(scoped.id.Low)
	}
	found.Subject = cmp.Or(found.Subject, scoped.subject)
	return found, err
}

// byGUID keeps the GUID out of its errors: any value that begins with the byte 1 seems to have one.
func (c *Client) byGUID(ctx context.Context, guid string) (sr.SubjectSchema, error) {
	found, err := ask(ctx, c, func(ctx context.Context, server *sr.Client) (sr.SubjectSchema, error) {
		found, err := server.SchemaByGUID(ctx, guid)
		if answer, ok := errors.AsType[*sr.ResponseError](err); ok {
			answer.Message = strings.ReplaceAll(answer.Message, guid, "GUID")
		} else if err != nil {
			err = conceal.Errorf(err, "%s", strings.ReplaceAll(err.Error(), guid, "GUID"))
		}
		return found, err
	})
	if answer, ok := errors.AsType[*Error](err); ok && answer.Status == http.StatusNotFound && !refused(err, sr.ErrSchemaNotFound) {
		// Either the registry has no such path, or the server is no registry. Only a registry answers for a number.
		_, probe := c.byID(ctx, scopedID{id: frame.ID{Low: math.MaxInt32}})
		if refused(probe, sr.ErrSchemaNotFound) {
			err = errNoGUIDs
		}
	}
	return found, err
}

func (c *Client) byVersion(ctx context.Context, v sr.SubjectVersion) (sr.SubjectSchema, error) {
	found, err := ask(ctx, c, func(ctx context.Context, server *sr.Client) (sr.SubjectSchema, error) {
		return server.SchemaByVersion(ctx, v.Subject, v.Version)
	})
	found.Subject = inContextOf(v.Subject, cmp.Or(found.Subject, v.Subject))
	return found, err
}

// complete fetches what a schema refers to.
func (c *Client) complete(ctx context.Context, stored sr.SubjectSchema) (registered, error) {
	// Old records outlive the deletion of their subject.
	schema, err := c.withReferences(sr.WithParams(ctx, sr.ShowDeleted), stored, 0)
	return registered{stored.ID, stored.Type, schema}, err
}

func (c *Client) withReferences(ctx context.Context, stored sr.SubjectSchema, depth int) (Schema, error) {
	switch {
	case stored.Schema.Schema == "":
		return Schema{}, errors.New("its answer holds no schema; check URLs")
	case depth > maxReferenceDepth:
		return Schema{}, fmt.Errorf("references are nested more than %d deep", maxReferenceDepth)
	}
	schema := Schema{Text: stored.Schema.Schema}
	for _, ref := range stored.References {
		target, err := c.reference(ctx, sr.SubjectVersion{Subject: inContextOf(stored.Subject, ref.Subject), Version: ref.Version}, depth+1)
		if err != nil {
			return Schema{}, err
		}
		schema.References = append(schema.References, Reference{ref.Name, ref.Subject, target})
	}
	return schema, nil
}

func (c *Client) reference(ctx context.Context, v sr.SubjectVersion, depth int) (Schema, error) {
	c.mu.Lock()
	schema, known := c.versions[v]
	c.mu.Unlock()
	if known {
		return schema, nil
	}
	stored, err := c.byVersion(ctx, v)
	if err != nil {
		return Schema{}, fmt.Errorf("version %d of the subject %q: %w", v.Version, v.Subject, err)
	}
	schema, err = c.withReferences(ctx, stored, depth)
	if err == nil && v.Version != latest {
		c.mu.Lock()
		c.versions[v] = schema
		c.mu.Unlock()
	}
	return schema, err
}

// inContextOf puts a subject that names no context into its parent's. A subject
// that names one is written ":.context:name".
func inContextOf(parent, subject string) string {
	rest, qualified := strings.CutPrefix(parent, ":.")
	if !qualified || strings.HasPrefix(subject, ":.") {
		return subject
	}
	name, _, _ := strings.Cut(rest, ":")
	return ":." + name + ":" + subject
}
