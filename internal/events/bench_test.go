package events_test

import (
	"errors"
	"io"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// BenchmarkEmit1000 includes the time to write each line, since Close waits for the log.
func BenchmarkEmit1000(b *testing.B) {
	var e telemetry.Event = telemetry.DeadLettered{
		TopicPartition: kafka.TopicPartition{Topic: "orders", Partition: 3}, Offset: 1 << 20, To: "orders.dead", Attempts: 1, Err: errors.New("no"),
	}
	for name, level := range map[string]zapcore.Level{"unwanted": zap.ErrorLevel, "logged": zap.WarnLevel} {
		logger := zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig()), zapcore.AddSync(io.Discard), level))
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				bus := events.NewBus(logger)
				for range 1000 {
					bus.Emit(e)
				}
				bus.Close()
			}
		})
	}
}
