package main

import (
	"cmp"
	"context"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/bench/internal/child"
)

// By default Troupe is idempotent, with acks=all.
func connectProducer(job child.Job, meter *child.Meter) (send func(*child.Sample), finish func() error, err error) {
	ctx := context.Background()
	client, err := troupe.Connect(ctx, troupe.Config{
		Brokers:  job.Brokers,
		Dialer:   meter.Dial,
		Producer: troupe.ProducerConfig{Compression: troupe.Compression(job.Sending.Codec), Linger: cmp.Or(job.Sending.Linger, troupe.Zero), MaxRecordBytes: troupe.Size(job.Sending.MaxBytes())},
	})
	to, answer := troupe.To(job.Topic), func(_ troupe.Metadata, err error) { meter.Answer(err) }
	return func(s *child.Sample) {
		m := troupe.Message{Key: s.Key, Value: s.Value}
		if h := s.Headers; h != nil {
			m.Headers = troupe.NewHeaders(troupe.Header(h[0]), troupe.Header(h[1]), troupe.Header(h[2]))
		}
		client.Send(ctx, to, m).OnDone(answer)
	}, func() error { return client.Close(ctx) }, err
}

func consumeValues(ctx context.Context, job child.Job, handle func(value []byte)) error {
	cfg := troupe.Config{Brokers: job.Brokers, Group: job.Group, Topics: []string{job.Topic}, StartAt: troupe.Earliest}
	return troupe.Run(ctx, cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
		handle(r.Value)
		return nil
	}))
}
