//go:build unix

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/conformance/history"
)

type franzClient struct{}

func franzProducing(topic string, codec troupe.Compression, transactionalID string) []kgo.Opt {
	opts := []kgo.Opt{
		kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MaxBufferedRecords(500_000), // about what Troupe's default buffer holds
		kgo.ProducerBatchCompression(map[troupe.Compression]kgo.CompressionCodec{
			troupe.Gzip: kgo.GzipCompression(), troupe.Snappy: kgo.SnappyCompression(),
			troupe.LZ4: kgo.Lz4Compression(), troupe.Zstd: kgo.ZstdCompression(),
		}[codec]),
	}
	if transactionalID != "" {
		opts = append(opts, kgo.TransactionalID(transactionalID), kgo.TransactionTimeout(transactionTimeout))
	}
	return opts
}

// consume holds rebalances off while records are handled, and commits only what has been: the pattern that gives
// franz-go the guarantees that are checked.
func (franzClient) consume(ctx context.Context, spec memberSpec, j *journal) error {
	note := func(kind history.Kind) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			for _, partition := range partitions[spec.Input] {
				j.ownership(kind, partition)
			}
		}
	}
	opts := []kgo.Opt{
		kgo.ConsumerGroup(spec.Group), kgo.ConsumeTopics(spec.Input), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(commitInterval), kgo.BlockRebalanceOnPoll(),
		kgo.SessionTimeout(sessionTimeout), kgo.HeartbeatInterval(heartbeatInterval), kgo.RebalanceTimeout(rebalanceTimeout),
		kgo.OnPartitionsAssigned(note(history.Assigned)), kgo.OnPartitionsLost(note(history.Released)),
	}
	if spec.Protocol == troupe.ConsumerProtocol {
		opts = append(opts, kgo.ServerSideBalancer())
	}
	if spec.Output != "" {
		return franzPipeline(ctx, spec, j, append(opts, kgo.OnPartitionsRevoked(note(history.Released))))
	}
	client, err := connectFranz(spec.Access, append(opts, kgo.AutoCommitMarks(), kgo.AutoCommitInterval(commitInterval),
		kgo.OnPartitionsRevoked(func(ctx context.Context, client *kgo.Client, partitions map[string][]int32) {
			note(history.Released)(ctx, client, partitions)
			_ = client.CommitMarkedOffsets(ctx) // a failure shows as duplicates
		}))...)
	if err != nil {
		return err
	}
	defer client.CloseAllowingRebalance()
	for ctx.Err() == nil {
		fetches := client.PollFetches(ctx)
		franzHandle(fetches, j, func([]*kgo.Record) {})
		client.MarkCommitRecords(fetches.Records()...)
		client.AllowRebalance()
	}
	return nil
}

func franzPipeline(stop context.Context, spec memberSpec, j *journal, opts []kgo.Opt) error {
	opts, err := franzOptions(spec.Access, append(opts, franzProducing(spec.Output, spec.Codec, spec.TransactionalID)...)...)
	if err != nil {
		return err
	}
	session, err := kgo.NewGroupTransactSession(opts...)
	if err != nil {
		return err
	}
	defer session.CloseAllowingRebalance()
	ctx := context.WithoutCancel(stop)
	// Taking the transactional id before the first poll ends what an earlier life left open.
	for err = errAborted; err != nil && pause(stop, heartbeatInterval); {
		_, _, err = session.Client().ProducerID(ctx)
	}
	for pause(stop, commitInterval) {
		fetches := session.PollFetches(stop)
		if fetches.NumRecords() == 0 {
			session.AllowRebalance()
			continue
		}
		if err := session.Begin(); err != nil {
			return err
		}
		sent := kgo.AbortingFirstErrPromise(session.Client())
		franzHandle(fetches, j, func(records []*kgo.Record) {
			for _, r := range records {
				session.Produce(ctx, &kgo.Record{Partition: r.Partition, Value: outputFor(r.Offset)}, sent.Promise())
			}
		})
		session.AllowRebalance()
		committed, err := session.End(ctx, sent.Err() == nil)
		if err != nil {
			return err
		}
		if !committed { // as it is by design after any rebalance
			j.write(history.Event{Kind: history.Fault, Note: "the transaction was aborted"})
		}
	}
	return nil
}

// franzHandle passes over the errors of a poll, which franz-go logs and recovers from.
func franzHandle(fetches kgo.Fetches, j *journal, work func([]*kgo.Record)) {
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		var run history.Run
		for _, r := range p.Records {
			run.Add(r.Offset, history.Digest(r.Key, r.Value))
		}
		if run.Count > 0 {
			_ = j.call(context.Background(), p.Partition, run, func() error { work(p.Records); return nil })
		}
	})
}

// franzConn is both a producer and an admin.
type franzConn struct {
	client *kgo.Client
	adm    *kadm.Client
}

func (franzClient) producer(_ context.Context, a access, topic string, codec troupe.Compression, transactionalID string) (producer, error) {
	client, err := connectFranz(a, franzProducing(topic, codec, transactionalID)...)
	return franzConn{client: client}, err
}

func (franzClient) admin(_ context.Context, a access) (admin, error) {
	client, err := connectFranz(a)
	return franzConn{client, kadm.NewClient(client)}, err
}

func (c franzConn) close() { c.client.Close() }

func (c franzConn) send(ctx context.Context, burst []message) func() ([]int64, error) {
	offsets, errs := make([]int64, len(burst)), make([]error, len(burst))
	var pending sync.WaitGroup
	pending.Add(len(burst))
	for i, m := range burst {
		c.client.Produce(ctx, &kgo.Record{Partition: m.partition, Key: m.key, Value: m.value}, func(r *kgo.Record, err error) {
			if offsets[i], errs[i] = r.Offset, err; err != nil {
				offsets[i] = -1
			}
			pending.Done()
		})
	}
	return func() ([]int64, error) {
		// A record that is in flight outlasts its context, but not its client.
		defer context.AfterFunc(ctx, c.client.Close)()
		pending.Wait()
		return offsets, cmp.Or(errs...)
	}
}

func (c franzConn) transact(ctx context.Context, burst []message, commit bool) ([]int64, error) {
	if err := c.client.BeginTransaction(); err != nil {
		return nil, err
	}
	offsets, sendErr := c.send(ctx, burst)()
	switch err := c.client.EndTransaction(ctx, kgo.TransactionEndTry(commit && sendErr == nil)); {
	case err != nil:
		return nil, errors.Join(sendErr, err)
	case sendErr != nil:
		return nil, fmt.Errorf("%w: %w", errAborted, sendErr)
	case !commit:
		return nil, errAborted
	}
	return offsets, nil
}

func (c franzConn) createTopic(ctx context.Context, topic string, partitions int32) error {
	_, err := c.adm.CreateTopic(ctx, partitions, -1, nil, topic)
	return err
}

func (c franzConn) growTopic(ctx context.Context, topic string, total int32) error {
	grown, err := c.adm.UpdatePartitions(ctx, int(total), topic)
	return cmp.Or(err, grown.Error())
}

func (c franzConn) deleteTopic(ctx context.Context, topic string) error {
	_, err := c.adm.DeleteTopic(ctx, topic)
	return err
}

func (c franzConn) countPartitions(ctx context.Context, topic string) (int, error) {
	topics, err := c.adm.ListTopics(ctx, topic)
	return len(topics[topic].Partitions), cmp.Or(err, topics.Error())
}

func (c franzConn) commit(ctx context.Context, group, topic string, offset int64) error {
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, -1)
	return c.adm.CommitAllOffsets(ctx, group, offsets)
}

func (c franzConn) committed(ctx context.Context, group, topic string) (int64, error) {
	offsets, err := c.adm.FetchOffsets(ctx, group)
	return offsets[topic][0].At, cmp.Or(err, offsets.Error())
}

func (c franzConn) deleteGroup(ctx context.Context, group string) error {
	deleted, err := c.adm.DeleteGroup(ctx, group)
	return cmp.Or(err, deleted.Err)
}
