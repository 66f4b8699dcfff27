package events

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// column is how one field of an event's type is logged.
type column struct {
	index []int
	key   string
	// encode returns zap.Skip for a value that is left out.
	encode func(key string, value reflect.Value) zap.Field
}

// columnsByType caches columnsOf: a []column for each reflect.Type.
var columnsByType sync.Map

// fields turns each field of an event into a log field, named in snake case.
func fields(e telemetry.Event) []zap.Field {
	value := reflect.ValueOf(e)
	columns := columnsOf(value.Type())
	out := append(make([]zap.Field, 0, 1+len(columns)), zap.String("event", e.Kind().Name))
	for _, c := range columns {
		if field := c.encode(c.key, value.FieldByIndex(c.index)); field.Key != "" {
			out = append(out, field)
		}
	}
	return out
}

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

func columnsOf(event reflect.Type) []column {
	if cached, ok := columnsByType.Load(event); ok {
		return cached.([]column)
	}
	var columns []column
	for _, f := range reflect.VisibleFields(event) {
		if !f.Anonymous && f.Tag.Get("log") != "-" {
			key := strings.ToLower(wordStart.ReplaceAllString(f.Name, "${1}_$2"))
			columns = append(columns, column{f.Index, key, encoderOf(f.Type)})
		}
	}
	columnsByType.Store(event, columns)
	return columns
}

func encoderOf(field reflect.Type) func(string, reflect.Value) zap.Field {
	switch field {
	case reflect.TypeFor[error]():
		return encodeError
	case reflect.TypeFor[string]():
		return encodeString
	case reflect.TypeFor[[]kafka.TopicPartition]():
		return encodePartitions
	case reflect.TypeFor[time.Duration]():
		return func(key string, v reflect.Value) zap.Field {
			return zap.Duration(key, time.Duration(v.Int()).Round(time.Millisecond))
		}
	case reflect.TypeFor[int](), reflect.TypeFor[int64]():
		return func(key string, v reflect.Value) zap.Field { return zap.Int64(key, v.Int()) }
	case reflect.TypeFor[int32]():
		return func(key string, v reflect.Value) zap.Field { return zap.Int32(key, int32(v.Int())) }
	}
	return func(key string, v reflect.Value) zap.Field { return zap.Any(key, v.Interface()) }
}

func encodeError(_ string, v reflect.Value) zap.Field {
	if v.IsNil() {
		return zap.Skip()
	}
	return zap.String("error", v.Interface().(error).Error())
}

func encodeString(key string, v reflect.Value) zap.Field {
	if v.Len() == 0 {
		return zap.Skip()
	}
	return zap.String(key, v.String())
}

// encodePartitions keeps a line readable when thousands of partitions move at once.
func encodePartitions(key string, v reflect.Value) zap.Field {
	const most = 32
	partitions := v.Interface().([]kafka.TopicPartition)
	if len(partitions) <= most {
		return zap.String(key, fmt.Sprint(partitions))
	}
	return zap.String(key, fmt.Sprintf("%v and %d more", partitions[:most], len(partitions)-most))
}
