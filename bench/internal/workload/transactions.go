package workload

import (
	"context"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kgo"
)

// abortEvery is how many committed transactions come to one that is aborted.
const abortEvery = 9

// transact gives every partition count committed batches, a transaction for each round, among some that are aborted.
// A real producer writes them, since a broker takes no transactional batch that was made in advance.
func (f filler) transact(ctx context.Context, brokers []string, count int) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.TransactionalID(f.Topic.Topic), kgo.DefaultProduceTopic(f.Topic.Topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(f.Topic.Codec), kgo.ManualFlushing())
	if err != nil {
		return err
	}
	defer client.Close()
	random := rand.New(rand.NewPCG(1, 2))
	for round := range count + count/abortEvery {
		if err := client.BeginTransaction(); err != nil {
			return err
		}
		sent := kgo.AbortingFirstErrPromise(client)
		for range f.Topic.PerBatch[0] {
			value := f.Topic.Record(random).Value
			for partition := range int32(f.Topic.Partitions) {
				client.Produce(ctx, &kgo.Record{Partition: partition, Value: value}, sent.Promise())
			}
		}
		if err := client.Flush(ctx); err != nil {
			return err
		} else if err := sent.Err(); err != nil {
			return err
		}
		if err := client.EndTransaction(ctx, round%(abortEvery+1) != abortEvery); err != nil {
			return err
		}
	}
	// The last markers are written after the commit has been answered.
	return f.awaitEnds(ctx, f.Topic.end())
}

// end is the offset at which each partition ends.
func (t Topic) end() int64 {
	if !t.Transactional {
		return t.PerPartition
	}
	batch := int64(t.PerBatch[0])
	committed := t.PerPartition / batch
	return (committed + committed/abortEvery) * (batch + 1)
}
