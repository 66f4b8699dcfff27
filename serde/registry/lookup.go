package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/troupe-go/troupe/serde/internal/frame"
)

// maxReferenceDepth ends a cycle, which no registry should have allowed.
const maxReferenceDepth = 64

// ErrUnknownSchema is the error of a record whose schema the registry does not have.
var ErrUnknownSchema = errors.New("the registry has no schema of that id")

// lookup is the search for one id's schema, which all who need it share.
type lookup struct {
	done   chan struct{} // closed once the rest is set
	kind   Type
	schema Schema
	err    error
}

// find returns a finished lookup. Its error is ErrUnknownSchema or serde.ErrUnavailable.
func (c *Client) find(ctx context.Context, id frame.ID) (*lookup, error) {
	c.mu.Lock()
	l := c.lookups[id]
	if l == nil && c.life.Err() == nil {
		l = &lookup{done: make(chan struct{})}
		c.lookups[id] = l
		c.running.Go(func() { c.run(id, l) })
	}
	c.mu.Unlock()
	if l == nil {
		return nil, unavailable(errClosed)
	}
	select {
	case <-l.done:
		return l, l.err
	case <-ctx.Done():
		return nil, unavailable(ctx.Err())
	case <-time.After(c.cfg.Wait):
		c.mu.Lock()
		defer c.mu.Unlock()
		return nil, unavailable(cmp.Or(c.trouble, fmt.Errorf("it has not answered in %v", c.cfg.Wait)))
	}
}

func (c *Client) run(id frame.ID, l *lookup) {
	defer close(l.done)
	stored, err := c.byID(id)
	if refused(err, sr.ErrSchemaNotFound) {
		// A server can lag behind the one that has just given a producer this id. A
		// run of records with one dead id does not wait for each of them, though.
		c.mu.Lock()
		repeated := c.missing != nil && *c.missing == id
		c.mu.Unlock()
		if !repeated && c.cfg.Backoff.Wait(c.life, 1) == nil {
			stored, err = c.byID(id)
		}
	}
	unknown := refused(err, sr.ErrSchemaNotFound)
	if err == nil {
		l.kind = stored.Type
		l.schema, err = c.withReferences(stored, 0)
	}
	if err == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.lookups, id)
	// Only the registry's own word blames the record. A refused password or a proxy's 404 does not.
	if l.err = unavailable(err); unknown {
		l.err, c.missing = ErrUnknownSchema, &id
	}
}

func (c *Client) byID(id frame.ID) (sr.Schema, error) {
	return ask(c.life, c, func(ctx context.Context, server *sr.Client) (sr.Schema, error) {
		if id.IsGUID {
			found, err := server.SchemaByGUID(ctx, id.String())
			return found.Schema, err
		}
		return server.SchemaByID(ctx, int(id.Low))
	})
}

func (c *Client) withReferences(stored sr.Schema, depth int) (Schema, error) {
	switch {
	case stored.Schema == "":
		return Schema{}, errors.New("its answer holds no schema; check URLs")
	case depth > maxReferenceDepth:
		return Schema{}, fmt.Errorf("references are nested more than %d deep", maxReferenceDepth)
	}
	schema := Schema{Text: stored.Schema}
	for _, ref := range stored.References {
		target, err := c.version(sr.SubjectVersion{Subject: ref.Subject, Version: ref.Version}, depth+1)
		if err != nil {
			return Schema{}, err
		}
		schema.References = append(schema.References, Reference{ref.Name, ref.Subject, target})
	}
	return schema, nil
}

func (c *Client) version(v sr.SubjectVersion, depth int) (Schema, error) {
	c.mu.Lock()
	schema, known := c.versions[v]
	c.mu.Unlock()
	if known {
		return schema, nil
	}
	// Old records outlive the deletion of their subject.
	stored, err := ask(sr.WithParams(c.life, sr.ShowDeleted), c, func(ctx context.Context, server *sr.Client) (sr.SubjectSchema, error) {
		return server.SchemaByVersion(ctx, v.Subject, v.Version)
	})
	if err != nil {
		return Schema{}, fmt.Errorf("version %d of the subject %q: %w", v.Version, v.Subject, err)
	}
	if schema, err = c.withReferences(stored.Schema, depth); err == nil {
		c.mu.Lock()
		c.versions[v] = schema
		c.mu.Unlock()
	}
	return schema, err
}
