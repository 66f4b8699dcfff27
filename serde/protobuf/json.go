package protobuf

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/troupe-go/troupe/serde/internal/conceal"
	"github.com/troupe-go/troupe/serde/internal/display"
	"github.com/troupe-go/troupe/serde/registry"
)

// AsJSON makes a Reader that gives a schema's values in Protobuf's JSON mapping, with
// the field names of the schema, and with decimals, dates and times as people write
// them. It needs no generated code.
func AsJSON(writer registry.Schema) (registry.Reader[json.RawMessage], error) {
	messages, err := outlineOf(writer)
	if err != nil {
		return nil, err
	}
	types, err := link(writer)
	if err != nil {
		return nil, err
	}
	return func(body []byte, text *json.RawMessage) error {
		name, payload, err := messages.cutName(body)
		if err != nil {
			return err
		}
		kind, err := types.FindMessageByName(name)
		if err != nil {
			return err
		}
		p := printer{types: types}
		shown := p.payload(kind, payload)
		if p.err != nil {
			return p.err
		}
		*text, err = display.JSON(shown)
		return err
	}, nil
}

// wellKnown matches the messages other than Any that have a JSON form of their own.
var wellKnown = regexp.MustCompile(`^google\.protobuf\.(Timestamp|Duration|FieldMask|Empty|Struct|(List|Bool|Bytes|String|Double|Float|U?Int(32|64))?Value)$`)

// maxAnyDepth bounds the nesting of Any, which escapes the library's own limit.
const maxAnyDepth = 32

// printer turns one value into what package display writes. protojson has no place for other forms of a message.
type printer struct {
	types    *dynamicpb.Types
	anyDepth int
	err      error // the first
}

func (p *printer) fail(err error) any {
	if p.err == nil {
		p.err = err
	}
	return nil
}

func (p *printer) payload(kind protoreflect.MessageType, payload []byte) any {
	m := kind.New()
	if err := (proto.UnmarshalOptions{Resolver: p.types}).Unmarshal(payload, m.Interface()); err != nil {
		return p.fail(invalid(kind.Descriptor().FullName(), err))
	}
	return p.message(m)
}

func (p *printer) message(m protoreflect.Message) any {
	d := m.Descriptor()
	if open := openType(m); open != "" {
		return p.fail(fmt.Errorf("the value holds a %s, which is not among the schema's references", strings.TrimPrefix(string(open), "*.")))
	}
	switch {
	case d.FullName() == "google.protobuf.Any":
		return p.packed(m)
	case wellKnown.MatchString(string(d.FullName())):
		text, err := protojson.MarshalOptions{UseProtoNames: true, Resolver: p.types}.Marshal(m.Interface())
		if err != nil {
			return p.fail(conceal.Errorf(err, "a %s in the value has no JSON form, as when it is out of range", d.FullName()))
		}
		return json.RawMessage(text)
	}
	if shown := familiar(m); shown != nil {
		return shown
	}
	object := display.Object{}
	for i := range d.Fields().Len() {
		if field := d.Fields().Get(i); m.Has(field) {
			object = append(object, display.Member{Name: field.TextName(), Value: p.field(field, m.Get(field))})
		}
	}
	if d.ExtensionRanges().Len() > 0 {
		m.Range(func(field protoreflect.FieldDescriptor, v protoreflect.Value) bool {
			if field.IsExtension() {
				object = append(object, display.Member{Name: field.TextName(), Value: p.field(field, v)})
			}
			return true
		})
	}
	return object
}

// openType names a type of an open import that m is or holds, and that would be shown as empty.
func openType(m protoreflect.Message) protoreflect.FullName {
	if m.Descriptor().IsPlaceholder() {
		return m.Descriptor().FullName()
	}
	// In source text, a type that is open is not even known to be a message, and its field is left unread.
	for i, fields := 0, m.Descriptor().Fields(); len(m.GetUnknown()) > 0 && i < fields.Len(); i++ {
		if field := fields.Get(i); field.Kind() == 0 {
			return field.Message().FullName()
		}
	}
	return ""
}

// packed shows an Any.
func (p *printer) packed(m protoreflect.Message) any {
	url, payload := member[string](m, "type_url"), member[[]byte](m, "value")
	if url == "" && len(payload) == 0 {
		return display.Object{}
	}
	kind, err := p.types.FindMessageByURL(url)
	if err != nil || p.anyDepth >= maxAnyDepth {
		return p.fail(conceal.Errorf(err, "the value holds an Any of a type that the schema does not import, or one nested too deep"))
	}
	p.anyDepth++
	shown := p.payload(kind, payload)
	p.anyDepth--
	fields, plain := shown.(display.Object)
	if !plain || kind.Descriptor().FullName() == m.Descriptor().FullName() {
		fields = display.Object{{Name: "value", Value: shown}}
	}
	return append(display.Object{{Name: "@type", Value: url}}, fields...)
}

func (p *printer) field(field protoreflect.FieldDescriptor, v protoreflect.Value) any {
	switch {
	case field.IsMap():
		entries := map[string]any{}
		v.Map().Range(func(key protoreflect.MapKey, item protoreflect.Value) bool {
			entries[key.String()] = p.single(field.MapValue(), item)
			return true
		})
		return entries
	case field.IsList():
		items := make([]any, v.List().Len())
		for i := range items {
			items[i] = p.single(field, v.List().Get(i))
		}
		return items
	}
	return p.single(field, v)
}

func (p *printer) single(field protoreflect.FieldDescriptor, value protoreflect.Value) any {
	switch v := value.Interface().(type) {
	case protoreflect.Message:
		return p.message(v)
	case protoreflect.EnumNumber:
		if field.Enum().FullName() == "google.protobuf.NullValue" {
			return nil
		}
		if name := enumName(field.Enum(), v); name != "" {
			return name
		}
	case int64:
		return strconv.FormatInt(v, 10)
	case uint64:
		return strconv.FormatUint(v, 10)
	case float32:
		return display.Float(v)
	case float64:
		return display.Float(v)
	}
	return value.Interface()
}

// familiar returns a decimal, a date or a time of day in its usual form. It returns
// nil for any other message, and for one that has no such form, as a date without a year.
func familiar(m protoreflect.Message) any {
	number := func(name protoreflect.Name) int { return int(member[int32](m, name)) }
	switch m.Descriptor().FullName() {
	case "confluent.type.Decimal":
		return display.Decimal(member[[]byte](m, "value"), number("scale"))
	case "google.type.Date":
		text := fmt.Sprintf("%04d-%02d-%02d", number("year"), number("month"), number("day"))
		if _, err := time.Parse(time.DateOnly, text); err == nil && number("year") > 0 {
			return text
		}
	case "google.type.TimeOfDay":
		const layout = "15:04:05.999999999"
		text := fmt.Sprintf("%02d:%02d:%02d.%09d", number("hours"), number("minutes"), number("seconds"), number("nanos"))
		if t, err := time.Parse(layout, text); err == nil && t.Nanosecond() == number("nanos") {
			return t.Format(layout)
		}
	}
	return nil
}

// member returns a field's value, or zero: a schema may give a known name to a message of its own.
func member[T any](m protoreflect.Message, name protoreflect.Name) (v T) {
	if field := m.Descriptor().Fields().ByName(name); field != nil && m.Has(field) {
		v, _ = m.Get(field).Interface().(T)
	}
	return v
}
