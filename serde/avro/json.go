package avro

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/twmb/avro"

	"github.com/troupe-go/troupe/serde/internal/conceal"
	"github.com/troupe-go/troupe/serde/internal/display"
	"github.com/troupe-go/troupe/serde/registry"
)

// AsJSON makes a Reader that gives a schema's values in Avro's JSON encoding, but
// with unions untagged, and logical types as people write them.
func AsJSON(writer registry.Schema) (registry.Reader[json.RawMessage], error) {
	records := recordFields{}
	var customs []avro.SchemaOpt
	for _, kind := range []string{"int", "long", "float", "double", "bytes", "fixed", "record", "error"} {
		customs = append(customs, avro.CustomType{AvroType: kind, Decode: records.show})
	}
	parsed, err := parseRegistered(writer, customs...)
	if err != nil {
		return nil, err
	}
	records.collect(parsed.Root())
	read := reader[any](parsed, parsed)
	return func(body []byte, text *json.RawMessage) (err error) {
		var v any
		if err := read(body, &v); err != nil {
			return err
		}
		*text, err = display.JSON(v)
		if err != nil {
			return conceal.Errorf(err, "the Avro value has no JSON form")
		}
		return nil
	}, nil
}

// recordFields holds each record's fields by its full name. A custom type's callback is not told them.
type recordFields map[string][]avro.SchemaField

func (r recordFields) collect(node *avro.SchemaNode) {
	if node == nil {
		return
	}
	if isNamed(node.Type) {
		r[fullName(node)] = node.Fields
	}
	r.collect(node.Items)
	r.collect(node.Values)
	for i := range node.Branches {
		r.collect(&node.Branches[i])
	}
	for i := range node.Fields {
		r.collect(&node.Fields[i].Type)
	}
}

// show is given each value after its parts, with no logical type applied.
func (r recordFields) show(v any, node *avro.SchemaNode) (any, error) {
	switch v := v.(type) {
	case int32:
		return showInteger(int64(v), node), nil
	case int64:
		return showInteger(v, node), nil
	case float32:
		return display.Float(v), nil
	case float64:
		return display.Float(v), nil
	case []byte:
		return showBytes(v, node)
	case map[string]any:
		if fields, ok := r[node.Name]; ok {
			record := make(display.Object, len(fields))
			for i, field := range fields {
				record[i] = display.Member{Name: field.Name, Value: v[field.Name]}
			}
			return record, nil
		}
	}
	return v, nil
}

const (
	timeOfDay = "15:04:05.999999999"
	localTime = time.DateOnly + "T" + timeOfDay
	day       = 24 * time.Hour
)

// clocks gives each logical type of time its unit and its layout. All count from 1970 or from midnight.
var clocks = map[string]struct {
	unit   time.Duration
	layout string
}{
	"date":                   {day, time.DateOnly},
	"time-millis":            {time.Millisecond, timeOfDay},
	"time-micros":            {time.Microsecond, timeOfDay},
	"timestamp-millis":       {time.Millisecond, time.RFC3339Nano},
	"timestamp-micros":       {time.Microsecond, time.RFC3339Nano},
	"timestamp-nanos":        {time.Nanosecond, time.RFC3339Nano},
	"local-timestamp-millis": {time.Millisecond, localTime},
	"local-timestamp-micros": {time.Microsecond, localTime},
	"local-timestamp-nanos":  {time.Nanosecond, localTime},
}

// showInteger leaves a time as a number if it is outside the day, or outside the years 0 to 9999.
func showInteger(n int64, node *avro.SchemaNode) any {
	clock, ok := clocks[node.LogicalType]
	if !ok || !node.OkLogicalType() {
		return n
	}
	perDay := int64(day / clock.unit)
	days := n / perDay
	t := time.Unix(days*int64(day/time.Second), n%perDay*int64(clock.unit)).UTC()
	if t.Year() < 0 || t.Year() > 9999 || clock.layout == timeOfDay && (n < 0 || days > 0) {
		return n
	}
	return t.Format(clock.layout)
}

func showBytes(b []byte, node *avro.SchemaNode) (any, error) {
	if node.OkLogicalType() {
		switch node.LogicalType {
		case "decimal":
			return display.Decimal(b, node.Scale), nil
		case "big-decimal":
			return showBigDecimal(b)
		case "uuid":
			return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:]), nil
		case "duration":
			return avro.DurationFromBytes(b).String(), nil
		}
	}
	// Avro's JSON encoding has a code point for each byte.
	points := make([]rune, len(b))
	for i, c := range b {
		points[i] = rune(c)
	}
	return string(points), nil
}

// showBigDecimal reads the unscaled value as Avro's bytes, and then the scale as its int.
func showBigDecimal(b []byte) (any, error) {
	length, n := binary.Varint(b)
	if n > 0 && length >= 0 && length < int64(len(b)-n) {
		unscaled, rest := b[n:][:length], b[n:][length:]
		if scale, n := binary.Varint(rest); n > 0 && scale >= math.MinInt32 && scale <= math.MaxInt32 {
			return display.Decimal(unscaled, int(scale)), nil
		}
	}
	return nil, errors.New("malformed big-decimal")
}
