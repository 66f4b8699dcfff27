package protobuf

import (
	"fmt"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/troupe-go/troupe/serde/registry"
)

// agree refuses a schema by which readers would misread a message of the generated type.
// Fields that only one of the two has are no fault.
func agree(generated protoreflect.MessageDescriptor, schema registry.Schema) error {
	types, err := link(schema)
	if err != nil {
		return err
	}
	registered, err := types.FindMessageByName(generated.FullName())
	if err != nil {
		return fmt.Errorf("it has no message %s", generated.FullName())
	}
	return compare(generated, registered.Descriptor(), map[[2]protoreflect.FullName]bool{})
}

func compare(generated, registered protoreflect.MessageDescriptor, seen map[[2]protoreflect.FullName]bool) error {
	pair := [2]protoreflect.FullName{generated.FullName(), registered.FullName()}
	if seen[pair] {
		return nil
	}
	seen[pair] = true
	for i := range generated.Fields().Len() {
		ours := generated.Fields().Get(i)
		theirs := registered.Fields().ByNumber(ours.Number())
		switch {
		case theirs == nil || theirs.Kind() == 0: // its type is in an import that is left open
		case encoding(ours.Kind()) != encoding(theirs.Kind()) || repeated(ours) && !repeated(theirs):
			return fmt.Errorf("its field %d of %s is %s, and the Go type's is %s", ours.Number(), registered.FullName(), declaration(theirs), declaration(ours))
		case ours.Message() != nil:
			if err := compare(ours.Message(), theirs.Message(), seen); err != nil {
				return err
			}
		}
	}
	return nil
}

// encoding gives the same kind for those that Protobuf lets a field change between.
func encoding(kind protoreflect.Kind) protoreflect.Kind {
	switch kind {
	case protoreflect.Int32Kind, protoreflect.Uint32Kind, protoreflect.Uint64Kind, protoreflect.BoolKind, protoreflect.EnumKind:
		return protoreflect.Int64Kind
	case protoreflect.Sint32Kind:
		return protoreflect.Sint64Kind
	case protoreflect.Sfixed32Kind:
		return protoreflect.Fixed32Kind
	case protoreflect.Sfixed64Kind:
		return protoreflect.Fixed64Kind
	case protoreflect.StringKind:
		return protoreflect.BytesKind
	}
	return kind
}

func repeated(field protoreflect.FieldDescriptor) bool {
	return field.Cardinality() == protoreflect.Repeated
}

func declaration(field protoreflect.FieldDescriptor) string {
	if repeated(field) {
		return fmt.Sprintf(`"repeated %v %s"`, field.Kind(), field.Name())
	}
	return fmt.Sprintf(`"%v %s"`, field.Kind(), field.Name())
}
