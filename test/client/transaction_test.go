package client_test

import (
	"context"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/kafka"
)

// protocols gives the pins under which a Kafka 4 cluster speaks each transaction protocol.
var protocols = map[string]map[string]int16{"kafka4": nil, "older": {"produce": 11}}

func (s *stage) transactional(pins map[string]int16) func(*troupe.Config) {
	return func(cfg *troupe.Config) { cfg.Producer.TransactionalID, cfg.APIVersions = s.Group+"-txn", pins }
}

func underBothProtocols(t *testing.T, test func(*testing.T, *stage, func(*troupe.Config))) {
	t.Parallel()
	for name, pins := range protocols {
		t.Run(name, func(t *testing.T) {
			s := anywhere(t, 2)
			if pins != nil && s.Fake == nil && s.FeatureLevel("transaction.version") < 2 {
				t.Skip("the brokers have only the older transactions, which the case with no pin then uses")
			}
			s.to = s.to.Partition(0)
			test(t, s, s.transactional(pins))
		})
	}
}

// begin opens a transaction, and has one record written in it.
func (s *stage) begin(client *troupe.Client, value string) *troupe.Transaction {
	s.T.Helper()
	txn, err := client.Begin(s.ctx)
	is(s.T, err, nil)
	is(s.T, s.failure(txn.Send(s.ctx, s.to, text(value))), nil)
	return txn
}

func (s *stage) offsetsAt(offset int64) troupe.GroupOffsets {
	return troupe.GroupOffsets{Group: s.Group, Offsets: map[troupe.TopicPartition]troupe.Offset{s.TP(0): {Position: kafka.At(offset)}}}
}

// committed waits until the values are all that a read_committed reader sees, as markers follow a commit's answer.
func (s *stage) committed(values ...string) {
	s.T.Helper()
	rig.Eventually(s.T, "the markers are written", func() bool { return len(s.values()) >= len(values) })
	equal(s.T, "committed values", s.values(), values)
}

func TestRecordsAndOffsetsCountOnlyIfTheirTransactionCommits(t *testing.T) {
	underBothProtocols(t, recordsAndOffsetsCountOnlyIfCommitted)
}

func recordsAndOffsetsCountOnlyIfCommitted(t *testing.T, s *stage, transactional func(*troupe.Config)) {
	client := s.connect(transactional)
	says(t, s.failure(client.Send(s.ctx, s.to, text("outside"))), "Begin")
	work := func(value string, offset int64, result error) error {
		return client.Transact(s.ctx, func(txn *troupe.Transaction) error {
			txn.Send(s.ctx, s.to, text(value))
			is(t, txn.AddOffsets(s.ctx, s.offsetsAt(offset)), nil)
			return result
		})
	}
	is(t, work("a", 1, nil), nil)
	is(t, work("undone", 2, errBoom), errBoom)
	is(t, work("b", 3, nil), nil)
	is(t, client.Transact(s.ctx, func(*troupe.Transaction) error { return nil }), nil)

	txn := s.begin(client, "written, then undone")
	is(t, txn.AddOffsets(s.ctx, s.offsetsAt(4)), nil)
	is(t, txn.Abort(s.ctx), nil)
	is(t, txn.Commit(s.ctx), troupe.ErrAborted)

	txn = s.begin(client, "c")
	is(t, txn.Commit(s.ctx), nil)
	is(t, s.failure(txn.Send(s.ctx, s.to, text("late"))), troupe.ErrTransactionEnded)
	is(t, txn.Abort(s.ctx), troupe.ErrTransactionEnded)
	is(t, txn.Commit(s.ctx), nil)
	s.committed("a", "b", "c")
	equal(t, "offsets", s.Offsets(), map[int32]int64{0: 3})
}

func TestASecondProducerFencesTheFirst(t *testing.T) {
	underBothProtocols(t, secondProducerFencesFirst)
}

func secondProducerFencesFirst(t *testing.T, s *stage, transactional func(*troupe.Config)) {
	first, second := s.connect(transactional), s.connect(transactional)
	zombie := s.begin(first, "zombie")
	txn := s.begin(second, "a")
	zombie.Send(s.ctx, s.to, text("zombie"))
	is(t, zombie.Commit(s.ctx), troupe.ErrProducerFenced)
	_, err := first.Begin(s.ctx)
	is(t, err, troupe.ErrProducerFenced)
	is(t, txn.Commit(s.ctx), nil)
	s.committed("a")
}

func TestAFailedSendAbortsItsTransactionAndTheNextGoesOn(t *testing.T) {
	underBothProtocols(t, func(t *testing.T, s *stage, transactional func(*troupe.Config)) {
		s.Topic = s.Cluster.Topic(1, "max.message.bytes=1000")
		s.to = troupe.To(s.Topic).Compression(troupe.Uncompressed)
		client := s.connect(transactional, func(cfg *troupe.Config) {
			cfg.Producer.Middleware = []troupe.SendMiddleware{func(next troupe.SendFunc) troupe.SendFunc {
				return func(ctx context.Context, to troupe.Target, m troupe.Message) troupe.Future {
					if to.Topic() == "forbidden" {
						return troupe.Resolved(troupe.Metadata{}, errBoom)
					}
					return next(ctx, to, m)
				}
			}}
		})
		for _, bad := range []troupe.Target{s.to, troupe.To("not a topic"), troupe.To("forbidden")} {
			txn := s.begin(client, "undone")
			txn.Send(s.ctx, bad, numbered(0, 2000))
			txn.Send(s.ctx, s.to, text("undone"))
			_ = as[*troupe.AbortableError](t, txn.Commit(s.ctx))
			is(t, txn.Abort(s.ctx), nil)
			is(t, s.begin(client, "kept").Commit(s.ctx), nil)
		}
		s.committed("kept", "kept", "kept")
	})
}

func TestAPanicOrACloseAbortsTheOpenTransaction(t *testing.T) {
	s := anywhere(t, 1)
	client := s.connect(s.transactional(nil))
	func() {
		defer func() { equal[any](t, "panic", recover(), errBoom) }()
		_ = client.Transact(s.ctx, func(txn *troupe.Transaction) error {
			is(t, s.failure(txn.Send(s.ctx, s.to, text("undone"))), nil)
			panic(errBoom)
		})
	}()
	s.begin(client, "undone")
	is(t, client.Close(s.ctx), nil)
	s.write(s.connect(), s.to, "after")
	s.committed("after")
}

func TestARebalanceInsideATransactionRefusesItsOffsets(t *testing.T) {
	underBothProtocols(t, func(t *testing.T, s *stage, transactional func(*troupe.Config)) {
		var sink rig.Sink
		cfg := s.Config()
		cfg.Commit = troupe.CommitConfig{Manual: true}
		member := s.Start(cfg, sink.Handler())
		member.CatchUp()
		asMember := func(offset int64) troupe.GroupOffsets {
			offsets, m := s.offsetsAt(offset), member.Snapshot().Member
			offsets.MemberID, offsets.Generation = m.ID, m.Generation
			return offsets
		}
		client := s.connect(transactional)
		txn := s.begin(client, "a")
		is(t, txn.AddOffsets(s.ctx, asMember(1)), nil)
		is(t, txn.Commit(s.ctx), nil)

		txn, stale := s.begin(client, "undone"), asMember(2)
		s.Start(cfg, sink.Handler())
		rig.Eventually(t, "the group has moved on", func() bool { return member.Snapshot().Member.Generation > stale.Generation })
		err := txn.AddOffsets(s.ctx, stale)
		is(t, as[*troupe.OffsetsError](t, err).Partitions[s.TP(0)], kafka.IllegalGeneration)
		_ = as[*troupe.AbortableError](t, txn.Commit(s.ctx))

		is(t, s.begin(client, "b").Commit(s.ctx), nil)
		s.committed("a", "b")
		equal(t, "offset", s.Offsets()[0], 1)
	})
}
