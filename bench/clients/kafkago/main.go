// Command kafkago runs the benchmarks' jobs with kafka-go, whose Reader has no CRC check to turn on.
package main

import (
	"context"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/troupe-go/troupe/bench/internal/child"
)

func main() { child.Main(map[string]child.Task{"consume": child.Consumer(consume)}) }

func consume(ctx context.Context, job child.Job, tally *child.Tally) error {
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers:        job.Brokers,
		GroupID:        job.Group,
		Topic:          job.Topic,
		IsolationLevel: kafka.ReadCommitted,
		MaxBytes:       10e6,        // as in its README
		CommitInterval: time.Second, // the default commits each record, and waits for the answer
		MaxWait:        time.Second, // Close waits for the fetches in flight
	})
	defer reader.Close()
	for {
		message, err := reader.ReadMessage(ctx)
		if err != nil {
			return err
		}
		var found []byte
		for _, header := range message.Headers {
			if header.Key == job.Header {
				found = header.Value
			}
		}
		tally.Add(int32(message.Partition), message.Value, found)
	}
}
