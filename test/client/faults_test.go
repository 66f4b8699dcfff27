package client_test

import (
	"context"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// virtually runs a test on kfake, under a clock that passes only while all is idle.
func virtually(t *testing.T, test func(*testing.T, *stage)) {
	synctest.Test(t, func(t *testing.T) { test(t, on(t, testcluster.Virtual(t), 1)) })
}

// link is a client's way to the brokers, which a test can spoil.
type link struct {
	// lose is how many of the next reads to throw away, along with their sockets.
	lose atomic.Int32
	// deaf throws away all that is read, and leaves the sockets open.
	deaf atomic.Bool
	// produces counts the Produce requests written.
	produces atomic.Int32
}

func (l *link) attach(cfg *troupe.Config) {
	dial := cfg.Dialer
	cfg.Logger = zap.NewNop()
	cfg.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		return linkConn{conn, l}, err
	}
}

type linkConn struct {
	net.Conn
	link *link
}

func (c linkConn) Read(p []byte) (int, error) {
	for {
		n, err := c.Conn.Read(p)
		if left := c.link.lose.Load(); err == nil && left > 0 && c.link.lose.CompareAndSwap(left, left-1) {
			return 0, errBoom
		}
		if err != nil || !c.link.deaf.Load() {
			return n, err
		}
	}
}

func (c linkConn) Write(p []byte) (int, error) {
	if p[4] == 0 && p[5] == 0 {
		c.link.produces.Add(1)
	}
	return c.Conn.Write(p)
}

// refuseProduce has the next Produce request answered with code, and not written.
func (s *stage) refuseProduce(code kafka.Code) {
	s.answerProduce(func(answer *kmsg.ProduceResponseTopicPartition) { answer.ErrorCode = int16(code) })
}

// answerProduce has fill answer the next Produce request, which is not written.
func (s *stage) answerProduce(fill func(*kmsg.ProduceResponseTopicPartition)) {
	s.Fake.ControlKey(kmsg.Produce.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		resp := req.ResponseKind().(*kmsg.ProduceResponse)
		for _, t := range req.(*kmsg.ProduceRequest).Topics {
			topic := kmsg.ProduceResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
			for _, p := range t.Partitions {
				answer := kmsg.NewProduceResponseTopicPartition()
				answer.Partition = p.Partition
				fill(&answer)
				topic.Partitions = append(topic.Partitions, answer)
			}
			resp.Topics = append(resp.Topics, topic)
		}
		return resp, nil, true
	})
}

func TestLostResponsesMovingLeadersAndCrashesLeaveEachRecordOnceAndInOrder(t *testing.T) {
	s := anywhere(t, 4)
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	var l link
	client := s.connect(l.attach, producing(troupe.ProducerConfig{BatchSize: 2 * troupe.KiB, BufferLimit: 64 * troupe.KiB}), func(cfg *troupe.Config) {
		cfg.Restart.Connection.OnExhausted = troupe.Hold
	})
	faults := []func(){
		func() { l.lose.Store(1) },
		func() { client.Kill("client/producer") },
		func() { client.Kill("client/cluster/metadata") },
		func() { client.Kill("client/cluster/connection " + s.Brokers()[random.IntN(len(s.Brokers()))]) },
	}
	if s.Fake != nil {
		faults = append(faults, s.Fake.ShufflePartitionLeaders, func() { s.refuseProduce(kafka.NotEnoughReplicas) })
	}
	const total = 12_000
	var futures []troupe.Future
	var calls [total]atomic.Int32
	for i := range total {
		if i%250 == 249 {
			faults[random.IntN(len(faults))]()
		}
		futures = append(futures, client.Send(s.ctx, s.to.Partition(random.Int32N(4)), numbered(i, 100)))
		futures[i].OnDone(func(troupe.Metadata, error) { calls[i].Add(1) })
	}
	is(t, client.Close(s.ctx), nil)
	s.inLogOnceAndInOrder(futures)
	for i := range calls {
		equal(t, "callbacks of one future", calls[i].Load(), 1)
	}
	await[telemetry.ActorRestarted](s)
	await[telemetry.ConnectionFailed](s)
}

func TestFiveBatchesAreInFlightAndAllSurviveTheLossOfTheirResponses(t *testing.T) {
	virtually(t, func(t *testing.T, s *stage) {
		var l link
		client := s.connect(l.attach, producing(troupe.ProducerConfig{BatchSize: 1}))
		futures := []troupe.Future{client.Send(s.ctx, s.to, numbered(0, 1))}
		is(t, client.Flush(s.ctx), nil)
		l.deaf.Store(true)
		for i := 1; i < 20; i++ {
			futures = append(futures, client.Send(s.ctx, s.to, numbered(i, 1)))
		}
		synctest.Wait()
		equal(t, "requests in flight", l.produces.Load()-1, 5)
		l.deaf.Store(false)
		s.inLogOnceAndInOrder(futures)
	})
}

func TestARecordLingersUnlessItIsFlushed(t *testing.T) {
	virtually(t, func(t *testing.T, s *stage) {
		client := s.connect(producing(troupe.ProducerConfig{Linger: time.Second}))
		start := time.Now()
		s.write(client, s.to, "a")
		s.write(client, s.to, "b")
		client.Send(s.ctx, s.to, text("c"))
		is(t, client.Flush(s.ctx), nil)
		equal(t, "time without lingering", time.Since(start), 0)
		for range 2 {
			is(t, s.failure(client.Send(s.ctx, s.to, text("d"))), nil)
		}
		equal(t, "time with it", time.Since(start), 2*time.Second)
	})
}

func TestSendWaitsForAFullBufferUntilItsContextEnds(t *testing.T) {
	virtually(t, func(t *testing.T, s *stage) {
		var l link
		client := s.connect(l.attach, producing(troupe.ProducerConfig{BufferLimit: 10 * troupe.KiB}))
		futures := []troupe.Future{client.Send(s.ctx, s.to, numbered(0, 1))}
		is(t, client.Flush(s.ctx), nil)
		l.deaf.Store(true)
		ctx, cancel := context.WithTimeout(s.ctx, time.Second)
		defer cancel()
		for ctx.Err() == nil {
			futures = append(futures, client.Send(ctx, s.to, numbered(len(futures), 1000)))
		}
		accepted := len(futures) - 1
		is(t, s.failure(futures[accepted]), context.DeadlineExceeded, "producer.buffer_limit")
		if buffered := accepted - 1; buffered < 8 || buffered > 10 {
			t.Fatalf("a buffer of 10 KiB took %d records of 1 KB", buffered)
		}
		l.deaf.Store(false)
		futures[accepted] = client.Send(s.ctx, s.to, numbered(accepted, 1000))
		s.inLogOnceAndInOrder(futures)
	})
}

func TestADeliveryTimeoutFailsOnTimeAndLaterRecordsGoOn(t *testing.T) {
	virtually(t, func(t *testing.T, s *stage) {
		var l link
		client := s.connect(l.attach, producing(troupe.ProducerConfig{DeliveryTimeout: 20 * time.Second}), func(cfg *troupe.Config) {
			cfg.RequestTimeout = 7 * time.Second
		})
		s.write(client, s.to, "before")
		l.deaf.Store(true)
		start := time.Now()
		sent, parked := client.Send(s.ctx, s.to, text("in doubt")), client.Send(s.ctx, troupe.To("other"), text(""))
		is(t, s.failure(sent), troupe.ErrDeliveryTimeout, "no answer")
		is(t, s.failure(sent), troupe.ErrOutcomeUnknown)
		is(t, s.failure(parked), troupe.ErrDeliveryTimeout)
		equal(t, "time to fail", time.Since(start).Round(time.Second), 20*time.Second)
		l.deaf.Store(false)
		s.write(client, s.to, "after")
		equal(t, "log", s.values(), []string{"before", "in doubt", "after"})
	})
}

func TestARefusedBatchLeavesNoGapForTheNext(t *testing.T) {
	for code, want := range map[kafka.Code][]string{
		kafka.TopicAuthorizationFailed: {"a", "c", "d"},
		kafka.InvalidRecord:            {"a", "c", "d"},
		kafka.UnknownProducerID:        {"a", "b", "c", "d"},
		kafka.OutOfOrderSequenceNumber: {"a", "b", "c", "d"},
		kafka.InvalidProducerEpoch:     {"a", "b", "c", "d"},
		kafka.ProducerFenced:           {"a", "b", "c", "d"},
		kafka.InvalidTxnState:          {"a", "b", "c", "d"},
	} {
		virtually(t, func(t *testing.T, s *stage) {
			client := s.connect(producing(troupe.ProducerConfig{BatchSize: 1}))
			s.write(client, s.to, "a")
			s.refuseProduce(code)
			_, err := client.SendSync(s.ctx, s.to, text("b"), text("c"), text("d"))
			if len(want) == 3 {
				is(t, err, code, "1 of 3")
			} else {
				is(t, await[telemetry.SequenceReset](s).Err, code)
			}
			equal(t, "log after "+code.Error(), s.values(), want)
		})
	}
}

func TestSendsFailWhileATopicIsDeletedAndGoOnOnceItIsBack(t *testing.T) {
	s := anywhere(t, 2)
	client := s.connect()
	s.write(client, s.to.Partition(0), "old")
	s.DeleteTopic(s.Topic)
	is(t, s.failure(client.Send(s.ctx, s.to.Partition(0), text("lost"))), kafka.UnknownTopicOrPartition, "does not exist")
	s.CreateTopic(s.Topic, 1)
	is(t, s.failure(client.Send(s.ctx, s.to.Partition(1), text("lost"))), kafka.UnknownTopicOrPartition, "no partition 1")
	s.write(client, s.to, "new")
	equal(t, "log", s.values(), []string{"new"})
}

func TestEveryFutureResolvesWhenTheClientEndsDuringAnOutage(t *testing.T) {
	for name, end := range map[string]func(*stage, *troupe.Client){
		"closed": func(s *stage, client *troupe.Client) {
			ctx, cancel := context.WithTimeout(s.ctx, time.Second)
			defer cancel()
			is(s.T, client.Close(ctx), context.DeadlineExceeded, "unsent")
		},
		"out of restarts": func(_ *stage, client *troupe.Client) { client.Kill("client/producer") },
	} {
		t.Run(name, func(t *testing.T) {
			virtually(t, func(t *testing.T, s *stage) {
				var l link
				client := s.connect(l.attach, producing(troupe.ProducerConfig{BufferLimit: 4 * troupe.KiB}), func(cfg *troupe.Config) {
					cfg.Restart.Connection.MaxRestarts = troupe.Zero
				})
				s.write(client, s.to, "a")
				l.deaf.Store(true)
				futures := make(chan troupe.Future)
				for _, to := range []troupe.Target{s.to, troupe.To("other")} {
					for range 10 {
						go func() { futures <- client.Send(s.ctx, to, numbered(0, 1000)) }()
					}
				}
				synctest.Wait()
				end(s, client)
				for range 20 {
					is(t, s.failure(<-futures), troupe.ErrClosed)
				}
			})
		})
	}
}

func TestACommitWhoseAnswerIsLostIsAskedAgainUntilItIsKnown(t *testing.T) {
	for name, pins := range protocols {
		t.Run(name, func(t *testing.T) {
			virtually(t, func(t *testing.T, s *stage) {
				var l link
				client := s.connect(l.attach, s.transactional(pins))
				txn := s.begin(client, "a")
				l.deaf.Store(true)
				ctx, cancel := context.WithTimeout(s.ctx, time.Second)
				defer cancel()
				is(t, txn.Commit(ctx), troupe.ErrOutcomeUnknown)
				l.deaf.Store(false)
				is(t, txn.Commit(s.ctx), nil)

				txn = s.begin(client, "undone")
				l.lose.Store(1)
				is(t, txn.Abort(s.ctx), nil)
				is(t, s.begin(client, "b").Commit(s.ctx), nil)
				s.committed("a", "b")
			})
		})
	}
}

func TestEachTransactionProtocolUsesItsOwnRequests(t *testing.T) {
	for name, want := range map[string]map[string]int16{
		"kafka4": {"Produce": 13, "TxnOffsetCommit": 5, "EndTxn": 5},
		"older":  {"AddPartitionsToTxn": 3, "Produce": 11, "AddOffsetsToTxn": 4, "TxnOffsetCommit": 4, "EndTxn": 4},
	} {
		virtually(t, func(t *testing.T, s *stage) {
			client := s.connect(s.transactional(protocols[name]))
			seen := s.versions(kmsg.Produce, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn)
			txn := s.begin(client, "a")
			is(t, txn.AddOffsets(s.ctx, s.offsetsAt(1)), nil)
			is(t, txn.Commit(s.ctx), nil)
			equal(t, name, seen(), want)
		})
	}
}
