package workload

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"log"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"golang.org/x/sync/errgroup"
)

// Topic is a topic that holds a workload.
type Topic struct {
	Workload
	Topic        string
	Partitions   int
	PerPartition int64
}

// Total returns how many records the topic holds.
func (t Topic) Total() int64 { return int64(t.Partitions) * t.PerPartition }

// Fill returns a topic with about this many records of the workload. The topic's name is made from its contents, and
// one that is already whole is used again. It has one replica, so that no follower competes for the cores.
func (w Workload) Fill(ctx context.Context, brokers []string, partitions int, records int64) (Topic, error) {
	batches, err := w.batches()
	if err != nil {
		return Topic{}, err
	}
	var perCycle int64
	for _, count := range w.PerBatch {
		perCycle += int64(count)
	}
	cycles := max(1, records/int64(partitions)/perCycle)
	topic := Topic{Workload: w, Partitions: partitions, PerPartition: cycles * perCycle}
	topic.Topic = fmt.Sprintf("troupe-bench-%s-%dx%d-%08x", w.Name, partitions, topic.PerPartition, crc32.ChecksumIEEE(slices.Concat(batches...)))

	// Later versions of Produce and Fetch name topics by id alone.
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.MaxVersions(kversion.V2_8_0()), kgo.MetadataMinAge(10*time.Millisecond))
	if err != nil {
		return Topic{}, err
	}
	defer client.Close()
	f := filler{Topic: topic, client: client, admin: kadm.NewClient(client), distinct: batches}
	if f.verify(ctx) == nil {
		return topic, nil
	}
	log.Printf("filling %s", topic.Topic)
	if err = f.recreate(ctx); err == nil && w.Transactional {
		err = f.transact(ctx, brokers, int(cycles))
	} else if err == nil {
		err = f.produce(ctx, int(cycles)*len(w.PerBatch))
	}
	if err == nil {
		err = f.verify(ctx)
	}
	if err != nil {
		return Topic{}, fmt.Errorf("fill %s: %w", topic.Topic, err)
	}
	return topic, nil
}

type filler struct {
	Topic    Topic
	client   *kgo.Client
	admin    *kadm.Client
	distinct [][]byte
}

func (f filler) recreate(ctx context.Context) error {
	name := f.Topic.Topic
	if _, err := f.admin.DeleteTopic(ctx, name); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return err
	}
	configs := map[string]*string{"retention.ms": new("-1"), "compression.type": new("producer"), "min.insync.replicas": new("1"), "max.message.bytes": new("16777216")}
	// A controller writes 10,000 records at most for one request.
	const mostAtOnce = 5000
	all := f.Topic.Partitions + f.Topic.Empty
	_, err := f.admin.CreateTopic(ctx, int32(min(all, mostAtOnce)), 1, configs, name)
	for have := mostAtOnce; have < all && err == nil; have += mostAtOnce {
		grown, askErr := f.admin.UpdatePartitions(ctx, min(all, have+mostAtOnce), name)
		err = errors.Join(askErr, grown.Error())
	}
	if err != nil {
		return err
	}
	// Real brokers learn of the topic a moment after the controller has answered.
	return f.awaitEnds(ctx, 0)
}

func (f filler) awaitEnds(ctx context.Context, want int64) (err error) {
	for range 3000 {
		if err = f.expectOffsets(ctx, f.admin.ListEndOffsets, want); err == nil {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	return err
}

func (f filler) expectOffsets(ctx context.Context, list func(context.Context, ...string) (kadm.ListedOffsets, error), want int64) error {
	listed, err := list(ctx, f.Topic.Topic)
	if err := errors.Join(err, listed.Error()); err != nil {
		return err
	}
	for partition := range int32(f.Topic.Partitions) {
		if got, ok := listed.Lookup(f.Topic.Topic, partition); !ok || got.Offset != want {
			return fmt.Errorf("partition %d is at offset %d, not %d", partition, got.Offset, want)
		}
	}
	return nil
}

// leaders returns the partitions that each broker leads, less the empty ones.
func (f filler) leaders(ctx context.Context) (map[int32][]int32, error) {
	topics, err := f.admin.ListTopics(ctx, f.Topic.Topic)
	led := map[int32][]int32{}
	topics.EachPartition(func(p kadm.PartitionDetail) {
		if int(p.Partition) < f.Topic.Partitions {
			led[p.Leader] = append(led[p.Leader], p.Partition)
		}
	})
	return led, errors.Join(err, topics.Error())
}

// produce appends count batches to every partition. Kafka takes one batch per partition and request, so it keeps many
// requests in flight.
func (f filler) produce(ctx context.Context, count int) error {
	leaders, err := f.leaders(ctx)
	if err != nil {
		return err
	}
	// Partitions start whole cycles apart: they hold different bytes, but as many records.
	stride := 21 * len(f.Topic.PerBatch)
	requests, inFlight := errgroup.WithContext(ctx)
	requests.SetLimit(16)
	for i := 0; i < count && inFlight.Err() == nil; i++ {
		for leader, partitions := range inRequests(leaders, len(f.distinct[0])) {
			topic := kmsg.ProduceRequestTopic{Topic: f.Topic.Topic}
			for _, partition := range partitions {
				batch := f.distinct[(i+int(partition)*stride)%len(f.distinct)]
				topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: partition, Records: batch})
			}
			requests.Go(func() error {
				req := kmsg.NewPtrProduceRequest()
				req.Acks, req.Topics = -1, []kmsg.ProduceRequestTopic{topic}
				resp, err := req.RequestWith(inFlight, f.client.Broker(int(leader)))
				if err != nil {
					return err
				}
				for _, partition := range resp.Topics[0].Partitions {
					if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
						return err
					}
				}
				return nil
			})
		}
	}
	return errors.Join(requests.Wait(), ctx.Err())
}

// inRequests yields each leader's partitions in groups whose batches fit in one request.
func inRequests(leaders map[int32][]int32, batchBytes int) iter.Seq2[int32, []int32] {
	return func(yield func(int32, []int32) bool) {
		for leader, partitions := range leaders {
			for group := range slices.Chunk(partitions, 1+4<<20/batchBytes) {
				if !yield(leader, group) {
					return
				}
			}
		}
	}
}

// verify checks that every partition is whole, and that the brokers serve batches as they were made: neither
// recompressed nor regrouped.
func (f filler) verify(ctx context.Context) error {
	if err := f.expectOffsets(ctx, f.admin.ListEndOffsets, f.Topic.end()); err != nil {
		return err
	}
	if err := f.expectOffsets(ctx, f.admin.ListStartOffsets, 0); err != nil || f.Topic.Transactional {
		return err
	}
	leaders, err := f.leaders(ctx)
	if err != nil {
		return err
	}
	for leader, partitions := range leaders {
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition, partition.PartitionMaxBytes = partitions[0], 1<<20
		req := kmsg.NewPtrFetchRequest()
		req.Topics = []kmsg.FetchRequestTopic{{Topic: f.Topic.Topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
		resp, err := req.RequestWith(ctx, f.client.Broker(int(leader)))
		if err != nil {
			return err
		}
		served := resp.Topics[0].Partitions[0].RecordBatches
		// The broker sets only fields that come before the checksum.
		same := func(made []byte) bool { return len(served) > crcAt && bytes.HasPrefix(served[crcAt:], made[crcAt:]) }
		if !slices.ContainsFunc(f.distinct, same) {
			return fmt.Errorf("partition %d does not start with a batch as it was made", partitions[0])
		}
	}
	return nil
}
