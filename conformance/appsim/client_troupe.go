//go:build unix

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/conformance/history"
	"github.com/troupe-go/troupe/telemetry"
)

type troupeClient struct{}

func troupeConfig(a access, codec troupe.Compression, transactionalID string) (troupe.Config, error) {
	cfg, err := a.config()
	cfg.Logger = zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig()), zapcore.AddSync(a.log), zap.InfoLevel))
	cfg.RequestTimeout = requestTimeout
	cfg.Producer = troupe.ProducerConfig{Compression: codec, TransactionalID: transactionalID, TransactionTimeout: transactionTimeout}
	return cfg, err
}

func (troupeClient) consume(ctx context.Context, spec memberSpec, j *journal) error {
	cfg, err := troupeConfig(spec.Access, spec.Codec, spec.TransactionalID)
	if err != nil {
		return err
	}
	cfg.Group, cfg.Topics, cfg.StartAt = spec.Group, []string{spec.Input}, troupe.Earliest
	cfg.DrainTimeout, cfg.Commit.Interval = rebalanceTimeout/2, commitInterval
	cfg.Membership = troupe.MembershipConfig{
		Protocol: spec.Protocol, SessionTimeout: sessionTimeout, HeartbeatInterval: heartbeatInterval, RebalanceTimeout: rebalanceTimeout,
	}
	note := func(kind history.Kind) func(context.Context, []troupe.TopicPartition) {
		return func(_ context.Context, partitions []troupe.TopicPartition) {
			for _, tp := range partitions {
				j.ownership(kind, tp.Partition)
			}
		}
	}
	cfg.Listeners = troupe.Listeners{Assigned: note(history.Assigned), Revoked: note(history.Released), Lost: note(history.Released)}
	cfg.Subscribers = append(cfg.Subscribers, func(e telemetry.Event) {
		if _, joined := e.(telemetry.Joined); joined {
			j.write(history.Event{Kind: history.Rebalanced})
		}
	})
	return troupe.Run(ctx, cfg, troupe.Batches(func(ctx context.Context, b troupe.Batch) error {
		var run history.Run
		for r := range b.All() {
			run.Add(r.Offset, history.Digest(r.Key, r.Value))
		}
		return j.call(ctx, b.Partition(), run, func() error {
			if spec.Output == "" {
				return nil
			}
			to := troupe.To(spec.Output).Partition(b.Partition())
			for r := range b.All() {
				if err := troupe.Emit(ctx, r, to, troupe.Message{Value: outputFor(r.Offset)}); err != nil {
					return err
				}
			}
			return nil
		})
	}))
}

// troupeConn is both a producer and an admin.
type troupeConn struct {
	client *troupe.Client
	topic  string
}

func connectTroupe(ctx context.Context, a access, topic string, codec troupe.Compression, transactionalID string) (troupeConn, error) {
	cfg, err := troupeConfig(a, codec, transactionalID)
	if err != nil {
		return troupeConn{}, err
	}
	client, err := troupe.Connect(ctx, cfg)
	return troupeConn{client, topic}, err
}

func (troupeClient) producer(ctx context.Context, a access, topic string, codec troupe.Compression, transactionalID string) (producer, error) {
	return connectTroupe(ctx, a, topic, codec, transactionalID)
}

func (troupeClient) admin(ctx context.Context, a access) (admin, error) {
	return connectTroupe(ctx, a, "", "", "")
}

func (c troupeConn) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = c.client.Close(ctx) // whatever was unsent has been reported by its future
}

func (c troupeConn) send(ctx context.Context, burst []message) func() ([]int64, error) {
	return c.sendBy(ctx, c.client.Send, burst)
}

func (c troupeConn) sendBy(ctx context.Context, send troupe.SendFunc, burst []message) func() ([]int64, error) {
	futures := make([]troupe.Future, len(burst))
	for i, m := range burst {
		futures[i] = send(ctx, troupe.To(c.topic).Partition(m.partition), troupe.Message{Key: m.key, Value: m.value})
	}
	return func() (offsets []int64, first error) {
		for _, future := range futures {
			meta, err := future.Wait(ctx)
			if err != nil {
				meta.Offset, first = -1, cmp.Or(first, err)
			}
			offsets = append(offsets, meta.Offset)
		}
		return offsets, first
	}
}

func (c troupeConn) transact(ctx context.Context, burst []message, commit bool) ([]int64, error) {
	txn, err := c.client.Begin(ctx)
	if err != nil {
		return nil, err
	}
	offsets, _ := c.sendBy(ctx, txn.Send, burst)() // a failed send fails the commit
	if !commit {
		return nil, cmp.Or(txn.Abort(ctx), errAborted)
	}
	if err = txn.Commit(ctx); errors.As(err, new(*troupe.AbortableError)) {
		err = fmt.Errorf("%w: %w", errAborted, err)
	}
	return offsets, err
}

func (c troupeConn) createTopic(ctx context.Context, topic string, partitions int32) error {
	return c.client.CreateTopic(ctx, troupe.TopicSpec{Name: topic, Partitions: partitions})
}

func (c troupeConn) growTopic(ctx context.Context, topic string, total int32) error {
	return c.client.GrowTopic(ctx, topic, total)
}

func (c troupeConn) deleteTopic(ctx context.Context, topic string) error {
	return c.client.DeleteTopic(ctx, topic)
}

func (c troupeConn) countPartitions(ctx context.Context, topic string) (int, error) {
	partitions, err := c.client.Partitions(ctx, topic)
	return len(partitions), err
}

func (c troupeConn) commit(ctx context.Context, group, topic string, offset int64) error {
	return c.client.CommitOffsets(ctx, group, map[troupe.TopicPartition]troupe.Offset{{Topic: topic}: troupe.OffsetAt(offset)})
}

func (c troupeConn) committed(ctx context.Context, group, topic string) (int64, error) {
	offsets, err := c.client.CommittedOffsets(ctx, group)
	return offsets[troupe.TopicPartition{Topic: topic}].Offset, err
}

func (c troupeConn) deleteGroup(ctx context.Context, group string) error {
	return c.client.DeleteGroup(ctx, group)
}
