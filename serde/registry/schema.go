package registry

import (
	"iter"

	"github.com/twmb/franz-go/pkg/sr"
)

// Type is a schema's language.
type Type = sr.SchemaType

// The languages of schemas.
const (
	Avro     = sr.TypeAvro
	Protobuf = sr.TypeProtobuf
	JSON     = sr.TypeJSON
)

// Schema is a schema's text, with the schemas that it refers to.
type Schema struct {
	Text       string
	References []Reference
}

// Reference is a schema that another one uses, and that has a subject of its own.
type Reference struct {
	// Name is how it is referred to: an Avro full name, a JSON Schema $ref, or a Protobuf import.
	Name string
	// Subject is Name, if it is empty.
	Subject string
	Schema
}

// Dependencies yields all that s refers to, however indirectly: each after its own
// dependencies. Of several with one name, the first stands, as in Confluent's clients.
func (s Schema) Dependencies() iter.Seq[Reference] {
	return func(yield func(Reference) bool) {
		seen := map[string]bool{}
		var walk func(Schema) bool
		walk = func(s Schema) bool {
			for _, ref := range s.References {
				if !seen[ref.Name] {
					seen[ref.Name] = true
					if !walk(ref.Schema) || !yield(ref) {
						return false
					}
				}
			}
			return true
		}
		walk(s)
	}
}
