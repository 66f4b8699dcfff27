package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/troupe-go/troupe/serde/internal/bom"
)

// resolution finds or registers one schema and its references.
type resolution struct {
	*Client
	Options
	kind Type
	// found holds each subject and text that has been resolved, since references may share one.
	found map[[2]string]sr.SubjectSchema
}

func (r resolution) resolve(ctx context.Context, subject string, schema Schema) (sr.SubjectSchema, error) {
	key := [2]string{subject, schema.Text}
	if found, ok := r.found[key]; ok {
		return found, nil
	}
	stored := sr.Schema{Schema: bom.Trim(schema.Text), Type: r.kind}
	for _, ref := range schema.References {
		refSubject := cmp.Or(ref.Subject, ref.Name)
		found, err := r.resolve(ctx, inContextOf(subject, refSubject), ref.Schema)
		if err != nil {
			return found, err
		}
		stored.References = append(stored.References, sr.SchemaReference{Name: ref.Name, Subject: refSubject, Version: found.Version})
	}
	found, err := r.findOrAdd(ctx, subject, stored)
	if err != nil {
		return found, fmt.Errorf("the subject %q: %w", subject, err)
	}
	r.found[key] = found
	return found, nil
}

// findOrAdd looks first in every mode, so that a sender whose schema is there needs no right to write.
func (r resolution) findOrAdd(ctx context.Context, subject string, stored sr.Schema) (sr.SubjectSchema, error) {
	if r.Normalize {
		ctx = sr.WithParams(ctx, sr.Normalize)
	}
	search := func(ctx context.Context, server *sr.Client) (sr.SubjectSchema, error) {
		found, err := server.LookupSchema(ctx, subject, stored)
		if err == nil && found.Version == 0 {
			err = errors.New("its answer holds no version; check URLs")
		}
		return found, err
	}
	found, err := ask(ctx, r.Client, search)
	noSubject, noVersion := refused(err, sr.ErrSubjectNotFound), refused(err, sr.ErrSchemaNotFound)
	if noSubject && r.Register != Always {
		// Apicurio gives that answer for an unknown version too.
		exists, failure := r.exists(ctx, subject)
		if failure != nil {
			return found, failure
		}
		if exists {
			// Another sender may have made the subject since the first search.
			found, err = ask(ctx, r.Client, search)
			noSubject, noVersion = false, refused(err, sr.ErrSubjectNotFound) || refused(err, sr.ErrSchemaNotFound)
		}
	}
	switch {
	case noSubject && r.Register != IfSubjectMissing && r.Register != Always:
		return found, fmt.Errorf("it does not exist; register it, or set Register to IfSubjectMissing: %w", err)
	case noVersion && r.Register != Always:
		advice := "register it, or set Register to Always, or send with ID or Latest"
		if r.kind == Protobuf {
			advice += "; a version that was registered as .proto text may match only that text, which protobuf.FromSource takes"
		}
		return found, fmt.Errorf("this schema is not one of its versions; %s: %w", advice, err)
	case !noSubject && !noVersion:
		return found, err
	}
	return ask(ctx, r.Client, func(ctx context.Context, server *sr.Client) (sr.SubjectSchema, error) {
		// The answer has only the id, and a reference needs the version.
		if _, err := server.RegisterSchema(ctx, subject, stored, -1, -1); err != nil {
			return sr.SubjectSchema{}, err
		}
		found, err := search(ctx, server)
		if err != nil {
			// Not wrapped, so that a lagging server's 404 counts as an outage and is asked again.
			err = fmt.Errorf("it does not show the schema that it has accepted: %.500q", err.Error())
		}
		return found, err
	})
}

func (r resolution) exists(ctx context.Context, subject string) (bool, error) {
	versions, err := ask(ctx, r.Client, func(ctx context.Context, server *sr.Client) ([]int, error) {
		return server.SubjectVersions(ctx, subject)
	})
	if refused(err, sr.ErrSubjectNotFound) {
		return false, nil
	}
	return len(versions) > 0, err
}
