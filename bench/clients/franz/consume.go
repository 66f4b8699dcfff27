package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"os"
	"sync"

	gojson "github.com/goccy/go-json"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe/bench/internal/child"
)

// style is how a consumer departs from the defaults: with pools, with no group, or decoding each value.
type style struct {
	pooled, alone bool
	decode        func([]byte) error
}

func withEncodingJSON(value []byte) error { return json.Unmarshal(value, new(child.Order)) }
func withGoJSON(value []byte) error       { return gojson.Unmarshal(value, new(child.Order)) }

// By default franz-go starts at the earliest offset, checks CRCs and commits what was polled.
func consumer(s style) child.Task {
	return child.Consumer(func(ctx context.Context, job child.Job, tally *child.Tally) error {
		opts := []kgo.Opt{
			kgo.SeedBrokers(job.Brokers...),
			kgo.ConsumeTopics(job.Topic),
			kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		}
		if !s.alone {
			opts = append(opts, kgo.ConsumerGroup(job.Group))
		}
		if job.Via != "" {
			opts = append(opts, kgo.Dialer(job.Dial))
		}
		if s.pooled {
			opts = append(opts, kgo.WithPools(new(pools)))
		}
		if job.CAFile != "" {
			authority, err := os.ReadFile(job.CAFile)
			if err != nil {
				return err
			}
			roots := x509.NewCertPool()
			roots.AppendCertsFromPEM(authority)
			opts = append(opts, kgo.DialTLSConfig(&tls.Config{RootCAs: roots}))
		}
		client, err := kgo.NewClient(opts...)
		if err != nil {
			return err
		}
		defer client.Close()
		for ctx.Err() == nil {
			fetches := client.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				return err
			}
			fetches.EachRecord(func(r *kgo.Record) {
				if s.decode != nil && s.decode(r.Value) != nil {
					return // the totals will show it
				}
				tally.Add(r.Partition, r.Value, header(r, job.Header))
				if s.pooled {
					r.Recycle()
				}
			})
		}
		return nil
	})
}

func header(r *kgo.Record, key string) []byte {
	for _, h := range r.Headers {
		if h.Key == key {
			return h.Value
		}
	}
	return nil
}

// pools has both kinds of pool that franz-go's consumer uses.
type pools struct{ bytes, records sync.Pool }

var (
	_ kgo.PoolDecompressBytes = (*pools)(nil)
	_ kgo.PoolRecords         = (*pools)(nil)
)

func (p *pools) GetDecompressBytes(compressed []byte, _ kgo.CompressionCodecType) []byte {
	return take[byte](&p.bytes, len(compressed)) // franz-go grows it, and puts the grown one back
}
func (p *pools) PutDecompressBytes(b []byte)   { p.bytes.Put(&b) }
func (p *pools) GetRecords(n int) []kgo.Record { return take[kgo.Record](&p.records, n) }
func (p *pools) PutRecords(r []kgo.Record)     { p.records.Put(&r) }

func take[T byte | kgo.Record](pool *sync.Pool, capacity int) []T {
	if s, ok := pool.Get().(*[]T); ok && cap(*s) >= capacity {
		return (*s)[:0]
	}
	return make([]T, 0, capacity)
}
