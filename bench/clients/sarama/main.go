// Command sarama runs the benchmarks' jobs with sarama, which always checks CRCs and by default commits every second.
package main

import (
	"context"

	"github.com/IBM/sarama"

	"github.com/troupe-go/troupe/bench/internal/child"
)

func main() { child.Main(map[string]child.Task{"consume": child.Consumer(consume)}) }

func consume(ctx context.Context, job child.Job, tally *child.Tally) error {
	config := sarama.NewConfig()
	config.Version = sarama.V4_0_0_0
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	group, err := sarama.NewConsumerGroup(job.Brokers, job.Group, config)
	if err != nil {
		return err
	}
	defer group.Close()
	for err == nil && ctx.Err() == nil {
		err = group.Consume(ctx, []string{job.Topic}, handler{tally, job.Header})
	}
	return err
}

type handler struct {
	tally  *child.Tally
	header string
}

func (handler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (handler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

// The channel closes when the session ends, so no select on its context slows each record.
func (h handler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		var found []byte
		for _, header := range message.Headers {
			if string(header.Key) == h.header {
				found = header.Value
			}
		}
		h.tally.Add(message.Partition, message.Value, found)
		session.MarkMessage(message, "")
	}
	return nil
}
