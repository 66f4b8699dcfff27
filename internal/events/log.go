package events

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// StderrLogger returns the log that is used when none is given: warnings and
// errors, one line each, on standard error.
func StderrLogger() *zap.Logger {
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime = zapcore.ISO8601TimeEncoder
	format.EncodeLevel = zapcore.CapitalLevelEncoder
	format.EncodeDuration = zapcore.StringDurationEncoder
	return zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(format), zapcore.Lock(os.Stderr), zap.WarnLevel)).Named("troupe")
}

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

// fields turns each field of an event into a log field, named in snake case.
func fields(e telemetry.Event) []zap.Field {
	out := []zap.Field{zap.String("event", e.Kind().Name)}
	v := reflect.ValueOf(e)
	for _, f := range reflect.VisibleFields(v.Type()) {
		if f.Anonymous || f.Tag.Get("log") == "-" {
			continue
		}
		key := strings.ToLower(wordStart.ReplaceAllString(f.Name, "${1}_$2"))
		switch value := v.FieldByIndex(f.Index).Interface().(type) {
		case nil:
		case error:
			out = append(out, zap.String("error", value.Error()))
		case []kafka.TopicPartition:
			out = append(out, zap.String(key, abridge(value)))
		case time.Duration:
			out = append(out, zap.Duration(key, value.Round(time.Millisecond)))
		default:
			if value != "" {
				out = append(out, zap.Any(key, value))
			}
		}
	}
	return out
}

// abridge keeps a line readable when thousands of partitions move at once.
func abridge(partitions []kafka.TopicPartition) string {
	const most = 32
	if len(partitions) <= most {
		return fmt.Sprint(partitions)
	}
	return fmt.Sprintf("%v and %d more", partitions[:most], len(partitions)-most)
}
