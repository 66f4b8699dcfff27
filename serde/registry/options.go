package registry

import (
	"errors"
	"math"

	"github.com/troupe-go/troupe/serde"
)

// Options is how a codec's senders find their schema. Decoding uses only Subject.
type Options struct {
	// Register says when a schema may be added to the registry. The default is Never.
	Register Mode
	// Subject names the subject. The default is TopicName.
	Subject Strategy
	// Normalize has the registry compare schemas in their normal form.
	Normalize bool
	// ID sends with the registry's schema of that id, in place of the codec's own.
	ID int
	// Latest sends with the version that is the subject's latest when the sender is made.
	Latest bool
}

func (o Options) validate() error {
	switch {
	case o.ID < 0 || o.ID > math.MaxInt32:
		return errors.New("registry.Options: ID is out of the range of schema ids")
	case o.ID != 0 && o.Latest:
		return errors.New("registry.Options: set ID or Latest, not both")
	case (o.ID != 0 || o.Latest) && o.Register != Never:
		return errors.New("registry.Options: ID and Latest use a schema that is registered already, so leave Register at Never")
	}
	return nil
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
