package testcluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Produce writes each record to the topic and partition that it names, in order, and sets its Offset.
func (c *Cluster) Produce(records ...*kgo.Record) {
	c.t.Helper()
	// In virtual time any linger lasts until all records are buffered, so that their batches do not depend on scheduling.
	client := c.connect(kgo.ProducerLinger(time.Nanosecond), kgo.UnknownTopicRetries(-1))
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	c.check("produce", client.ProduceSync(ctx, records...).FirstErr())
}

// Fill appends perPartition records to each of a topic's first partitions. They have no key, and each one's value is
// Value of its partition and offset, provided that nothing else writes to the topic meanwhile.
func (c *Cluster) Fill(topic string, partitions, perPartition int) {
	c.t.Helper()
	ends := c.Ends(topic)
	records := make([]*kgo.Record, 0, partitions*perPartition)
	for partition := range int32(partitions) {
		for i := range int64(perPartition) {
			records = append(records, &kgo.Record{Topic: topic, Partition: partition, Value: Value(partition, ends[partition]+i)})
		}
	}
	c.Produce(records...)
}

// Value is what Fill writes at an offset: "3/17" at offset 17 of partition 3.
func Value(partition int32, offset int64) []byte { return fmt.Appendf(nil, "%d/%d", partition, offset) }

// DeleteRecords makes before the first offset of a partition.
func (c *Cluster) DeleteRecords(topic string, partition int32, before int64) {
	c.t.Helper()
	c.retry("delete records of "+topic, func(ctx context.Context, client *kgo.Client) error {
		req := kmsg.NewPtrDeleteRecordsRequest()
		req.Topics = []kmsg.DeleteRecordsRequestTopic{{
			Topic:      topic,
			Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: partition, Offset: before}},
		}}
		resp, err := req.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
	})
}

// ReadAll returns a topic's committed records, by partition and then offset. It reads up to the high watermarks, so
// it waits for any open transaction to end.
func (c *Cluster) ReadAll(topic string) []*kgo.Record {
	c.t.Helper()
	ends := c.Ends(topic)
	unread := map[int32]kgo.Offset{}
	for partition, start := range c.listOffsets(topic, logStart) {
		if start < ends[partition] {
			unread[partition] = kgo.NewOffset().At(start)
		}
	}
	if len(unread) == 0 {
		return nil
	}
	client := c.connect(
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: unread}),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(50*time.Millisecond),
		kgo.KeepControlRecords(), // a partition's last offset may be a transaction's marker
	)
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()

	var records []*kgo.Record
	for finished := map[int32]bool{}; len(finished) < len(unread); {
		fetches := client.PollFetches(ctx)
		c.check("read "+topic, fetches.Err())
		for r := range fetches.RecordsAll() {
			if r.Offset+1 >= ends[r.Partition] {
				finished[r.Partition] = true
			}
			if !r.Attrs.IsControl() {
				records = append(records, r)
			}
		}
	}
	slices.SortStableFunc(records, func(a, b *kgo.Record) int { return cmp.Compare(a.Partition, b.Partition) })
	return records
}
