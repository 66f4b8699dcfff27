package main

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe/bench/internal/child"
	"github.com/troupe-go/troupe/bench/internal/workload"
)

// counting is one group that counts the records of each key, with its input and the directory for its state.
type counting struct {
	*harness
	client   client
	job      child.Job
	producer *kgo.Client
	counts   []uint64 // the records that each key has been sent
	probes   []int    // a key of each partition
}

// withCounting runs use on a new group with so many keys, times -scale, and then deletes its topics and files.
func (h *harness) withCounting(ctx context.Context, c client, keys, stateBytes int, use func(*counting) error) error {
	producer, err := kgo.NewClient(kgo.SeedBrokers(h.brokers...), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(64<<10))
	if err != nil {
		return err
	}
	defer producer.Close()
	dir, err := os.MkdirTemp("", "troupe-bench-state-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	id := rand.Text()
	job := child.Job{
		Group: "troupe-bench-" + id, Topic: "troupe-bench-input-" + id, Partitions: standardPartitions,
		Counting: child.Counting{Ends: make([]int64, standardPartitions), StateBytes: stateBytes, Dir: dir},
	}
	defer deleteTopicsOf(context.WithoutCancel(ctx), kadm.NewClient(producer), job.Group)
	keys = max(int(float64(keys)*h.scale), 50*standardPartitions) // enough that every partition has some
	_, err = workload.WithEmptyTopic(ctx, h.brokers, job.Topic, job.Partitions, func() error {
		return use(&counting{h, c, job, producer, make([]uint64, keys), make([]int, job.Partitions)})
	})
	return err
}

func deleteTopicsOf(ctx context.Context, admin *kadm.Client, group string) {
	topics, _ := admin.ListTopics(ctx)
	_, _ = admin.DeleteTopics(ctx, slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.HasPrefix(name, group) })...)
}

// send produces a record of 16 bytes for each of the keys.
func (c *counting) send(ctx context.Context, keys []int) error {
	var failure error
	for _, key := range keys {
		c.counts[key]++
		record := &kgo.Record{Topic: c.job.Topic, Key: fmt.Appendf(nil, "key-%07d", key), Value: make([]byte, 16)}
		binary.BigEndian.PutUint64(record.Value, c.counts[key])
		c.producer.Produce(ctx, record, func(r *kgo.Record, err error) { // called one at a time
			if err != nil {
				failure = err
				return
			}
			c.job.Counting.Ends[r.Partition], c.probes[r.Partition] = r.Offset+1, key
		})
	}
	if err := c.producer.Flush(ctx); err != nil {
		return err
	}
	return failure
}

// count sends every key a record in each round, in a new order, and has the client read them all. It returns the
// result and the records that were timed, which are those after the warm rounds.
func (c *counting) count(ctx context.Context, rounds, warm int) (child.Result, float64, error) {
	random := mathrand.New(mathrand.NewPCG(1, 2))
	for range rounds {
		if err := c.send(ctx, random.Perm(len(c.counts))); err != nil {
			return child.Result{}, 0, err
		}
	}
	job := c.job
	job.Counting.Warm = int64(warm * len(c.counts))
	result, err := c.execute(ctx, c.client, job)
	return result, float64((rounds - warm) * len(c.counts)), err
}

// restart has a new process read one more record from each partition, which needs the state that the last one left.
func (c *counting) restart(ctx context.Context, wipe bool) (child.Result, error) {
	err := c.send(ctx, slices.Clone(c.probes))
	if wipe {
		err = errors.Join(err, os.RemoveAll(c.job.Counting.Dir))
	}
	if err != nil {
		return child.Result{}, err
	}
	return c.execute(ctx, c.client, c.job)
}
