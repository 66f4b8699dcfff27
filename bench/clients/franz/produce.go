package main

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe/bench/internal/child"
)

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	"gzip": kgo.GzipCompression(),
}

const defaultBatchBytes = 1_000_012 // franz-go's

// By default franz-go is idempotent, with acks=all.
func connectProducer(job child.Job, meter *child.Meter) (send func(*child.Sample), finish func() error, err error) {
	ctx := context.Background()
	client, err := kgo.NewClient(
		kgo.SeedBrokers(job.Brokers...),
		kgo.Dialer(meter.Dial),
		kgo.ProducerBatchCompression(codecs[job.Sending.Codec]),
		kgo.ProducerLinger(job.Sending.Linger),
		kgo.ProducerBatchMaxBytes(int32(cmp.Or(job.Sending.MaxBytes(), defaultBatchBytes))),
	)
	answer := func(_ *kgo.Record, err error) { meter.Answer(err) }
	send = func(s *child.Sample) {
		r := &kgo.Record{Topic: job.Topic, Key: s.Key, Value: s.Value}
		if h := s.Headers; h != nil {
			r.Headers = []kgo.RecordHeader{kgo.RecordHeader(h[0]), kgo.RecordHeader(h[1]), kgo.RecordHeader(h[2])}
		}
		client.Produce(ctx, r, answer)
	}
	return send, func() error {
		defer client.Close()
		return client.Flush(ctx)
	}, err
}

func consumeValues(ctx context.Context, job child.Job, handle func(value []byte)) error {
	return poll(ctx, job, func(r *kgo.Record) { handle(r.Value) })
}

// poll reads the job's topic as a member of its group, until ctx ends.
func poll(ctx context.Context, job child.Job, handle func(*kgo.Record)) error {
	return pollWith(ctx, job, handle, kgo.ConsumerGroup(job.Group), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
}

func pollWith(ctx context.Context, job child.Job, handle func(*kgo.Record), membership ...kgo.Opt) error {
	client, err := kgo.NewClient(append(membership, kgo.SeedBrokers(job.Brokers...), kgo.ConsumeTopics(job.Topic))...)
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if ctx.Err() != nil {
			return nil
		} else if err := fetches.Err(); err != nil {
			return err
		}
		fetches.EachRecord(handle)
	}
}
