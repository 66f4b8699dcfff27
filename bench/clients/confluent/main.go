// Command confluent runs the benchmarks' jobs with confluent-kafka-go. By default librdkafka commits what was polled.
package main

import (
	"context"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/troupe-go/troupe/bench/internal/child"
)

func main() { child.Main(map[string]child.Task{"consume": child.Consumer(consume)}) }

func consume(ctx context.Context, job child.Job, tally *child.Tally) error {
	consumer, err := kafka.NewConsumer(&kafka.ConfigMap{
		"bootstrap.servers": strings.Join(job.Brokers, ","),
		"group.id":          job.Group,
		"auto.offset.reset": "earliest",
		"isolation.level":   "read_committed",
		"check.crcs":        true,
		"log_level":         4, // warnings
		// The default stops fetching for a second whenever the local queue fills, which starves a quick handler.
		"fetch.queue.backoff.ms": 10,
	})
	if err != nil {
		return err
	}
	defer consumer.Close()
	if err := consumer.Subscribe(job.Topic, nil); err != nil {
		return err
	}
	for ctx.Err() == nil {
		switch event := consumer.Poll(100).(type) {
		case *kafka.Message:
			var found []byte
			for _, header := range event.Headers {
				if header.Key == job.Header {
					found = header.Value
				}
			}
			tally.Add(event.TopicPartition.Partition, event.Value, found)
		case kafka.Error:
			return event
		}
	}
	return nil
}
