package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/serde/internal/bom"
)

// Options is how a codec's senders find their schema. Decoding uses none of it.
type Options struct {
	// Register says when a schema may be added to the registry. The default is Never.
	Register Mode
	// Subject names the subject. The default is TopicName.
	Subject Strategy
	// Normalize has the registry compare schemas in their normal form.
	Normalize bool
}

// Mode says when a sender registers its schema, and those that it refers to.
type Mode int

const (
	// Never needs the schema to be a version of its subject already.
	Never Mode = iota
	// IfSubjectMissing registers a subject's first version, and no other.
	IfSubjectMissing
	// Always adds a version, if the subject's compatibility rule lets it.
	Always
)

// Strategy names a subject. The record's name is an Avro or Protobuf full name,
// or a JSON Schema's title, and is empty if the schema has none.
type Strategy func(to serde.Target, record string) (subject string, err error)

// TopicName gives "orders-value" or "orders-key".
func TopicName(to serde.Target, _ string) (string, error) {
	if to.Key {
		return to.Topic + "-key", nil
	}
	return to.Topic + "-value", nil
}

// RecordName gives "shop.Order", whatever the topic.
func RecordName(_ serde.Target, record string) (string, error) {
	if record == "" {
		return "", errors.New("the subject strategy needs a record name: give the schema a name, or in JSON Schema a title")
	}
	return record, nil
}

// TopicRecordName gives "orders-shop.Order".
func TopicRecordName(to serde.Target, record string) (string, error) {
	record, err := RecordName(to, record)
	return to.Topic + "-" + record, err
}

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
		found, err := r.resolve(ctx, refSubject, ref.Schema)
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
	switch {
	case noSubject && r.Register != IfSubjectMissing && r.Register != Always:
		return found, fmt.Errorf("it does not exist; register it, or set Register to IfSubjectMissing: %w", err)
	case noVersion && r.Register != Always:
		return found, fmt.Errorf("this schema is not one of its versions; register it, or set Register to Always: %w", err)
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
