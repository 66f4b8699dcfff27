package pipeline_test

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// Both outlast the default transaction timeout. The long one outlasts the session and the delivery timeout too.
const shortOutage, longOutage = 40 * time.Second, 150 * time.Second

type outageSetup struct {
	// protocol is empty for a manual assignment.
	protocol troupe.Protocol
	// older holds the producer to the transactions of before KIP-890.
	older bool
}

// everyOutage yields, by name, each setup with each request at which its transaction can be cut off.
func everyOutage(protocols ...troupe.Protocol) map[string]outageCase {
	cases := map[string]outageCase{}
	for older, apis := range map[bool][]kmsg.Key{
		false: {kmsg.Produce, kmsg.TxnOffsetCommit, kmsg.EndTxn},
		true:  {kmsg.AddPartitionsToTxn, kmsg.Produce, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn},
	} {
		for _, protocol := range protocols {
			for _, api := range apis {
				for _, applied := range []bool{false, true} {
					name := fmt.Sprintf("protocol=%s,older=%v,%s,applied=%v", protocol, older, api.Name(), applied)
					cases[name] = outageCase{outageSetup{protocol, older}, outageStart{api, applied}}
				}
			}
		}
	}
	return cases
}

type outageCase struct {
	outageSetup
	outageStart
}

// linked returns a config that reaches the cluster through a link.
func (s *scene) linked(setup outageSetup) (*link, troupe.Config) {
	s.Protocol = setup.protocol
	l, cfg := &link{sockets: rig.Sockets{Through: s.Dial}}, s.config()
	cfg.Dialer = l.dial
	cfg.Membership.HeartbeatInterval, cfg.MetadataInterval = time.Second, 0
	if setup.protocol == "" {
		cfg.Topics, cfg.Assign = nil, map[string]troupe.Partitions{s.Topic: nil}
	}
	if setup.older {
		cfg.APIVersions = map[string]int16{"end_txn": 4}
	}
	return l, cfg
}

// awaitReported waits until a member has reported the commit of an offset in every partition.
func (s *scene) awaitReported(m *rig.Member, offset int64) {
	s.T.Helper()
	m.Events.Wait(s.T, fmt.Sprint("the commit of offset ", offset), func(events []telemetry.Event) bool {
		reached := map[troupe.TopicPartition]bool{}
		for _, e := range events {
			committed, _ := e.(telemetry.Committed)
			for tp, at := range committed.Offsets {
				if at == offset {
					reached[tp] = true
				}
			}
		}
		return len(reached) == s.Partitions
	})
}

// startUntilOutage lets a member commit what the source has, adds 50 records
// to each partition, and returns once the link has failed in their transaction.
func (s *scene) startUntilOutage(l *link, cfg troupe.Config, start outageStart) *rig.Member {
	s.T.Helper()
	m := s.Start(cfg, inBatches(s.emit))
	s.awaitReported(m, 50)
	l.start.Store(&start)
	s.Feed(50)
	l.outages.WaitLen(s.T, 1)
	return m
}

// rideOut has a member's link fail, and checks that it goes on afterwards with each record's output once.
func (s *scene) rideOut(l *link, cfg troupe.Config, start outageStart, outage func()) {
	m := s.startUntilOutage(l, cfg, start)
	outage()
	s.Feed(50)
	l.restore()
	s.awaitReported(m, 150)
	s.finish(m)
	rig.Equal(s.T, "output", s.values(s.out), s.inputs(150))
	rig.Equal(s.T, "ends of the producer", rig.Events[telemetry.TransactionsEnded](m), nil)
}

func TestAConsumerRidesOutAnOutageThatOutlastsItsTransaction(t *testing.T) {
	t.Parallel()
	for name, c := range everyOutage(troupe.ClassicProtocol, troupe.ConsumerProtocol, "") {
		outages := []time.Duration{shortOutage}
		if c.api == kmsg.EndTxn && !c.applied || c.api == kmsg.Produce && c.applied {
			outages = append(outages, longOutage)
		}
		for _, outage := range outages {
			t.Run(fmt.Sprint(name, ",", outage), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					s := newScene(t, testcluster.Virtual(t), 2, 50)
					l, cfg := s.linked(c.outageSetup)
					s.rideOut(l, cfg, c.outageStart, func() { time.Sleep(outage) })
				})
			})
		}
	}
}

func TestAConsumerRidesOutAnOutageOnBrokersThatCannotDescribeATransaction(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, testcluster.Virtual(t, kfake.MaxVersions(kversion.V2_5_0())), 2, 50)
		l, cfg := s.linked(outageSetup{protocol: troupe.ClassicProtocol})
		s.rideOut(l, cfg, outageStart{api: kmsg.EndTxn}, func() { time.Sleep(shortOutage) })
	})
}

// yieldToRival starts a second member with the same id during the first one's outage. The first must stop, and the second go on.
func (s *scene) yieldToRival(l *link, cfg troupe.Config, start outageStart, outage func()) {
	first := s.startUntilOutage(l, cfg, start)
	outage()
	cfg.Dialer = s.Dial
	rival := s.Start(cfg, inBatches(s.emit))
	s.Feed(50)
	s.awaitCommitted()
	l.restore()
	rig.Is(s.T, first.Result(), troupe.ErrProducerFenced)
	s.Feed(50)
	s.finish(rival)
	rig.Equal(s.T, "output", s.values(s.out), s.inputs(200))
	for _, aborted := range rig.Events[telemetry.TransactionAborted](rival) {
		rig.Is(s.T, aborted.Err, kafka.IllegalGeneration) // the first member's leave may overtake a transaction, and nothing else may
	}
}

func TestAConsumerWhoseIDWasTakenDuringItsOutageStopsAndLeavesItsRivalAlone(t *testing.T) {
	t.Parallel()
	for _, setup := range []outageSetup{{troupe.ClassicProtocol, false}, {troupe.ConsumerProtocol, true}, {"", false}, {"", true}} {
		t.Run(fmt.Sprint(setup), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newScene(t, testcluster.Virtual(t), 2, 50)
				l, cfg := s.linked(setup)
				s.yieldToRival(l, cfg, outageStart{api: kmsg.EndTxn}, func() { time.Sleep(longOutage) })
			})
		})
	}
}

// kfake differs from Kafka in how it raises epochs, and in what it tells of a transaction that has ended.
func TestOutagesThatOutlastATransactionOnRealKafka(t *testing.T) {
	t.Parallel()
	// Without this API, a producer whose transaction is overdue cannot tell a rival from a timeout.
	seesRivals := testcluster.Real(t).Serves(kmsg.DescribeTransactions)
	const timeout = 5 * time.Second
	// The cases mostly wait for the coordinator, so more run at once than there are cores.
	var running sync.WaitGroup
	defer running.Wait()
	run := func(name string, c outageCase, test func(*scene, *link, troupe.Config, outageStart, func())) {
		running.Go(func() {
			t.Run(name, func(t *testing.T) {
				s := newScene(t, testcluster.Real(t), 2, 50)
				s.Use(c.protocol)
				if c.older && s.FeatureLevel("transaction.version") < 2 {
					t.Skip("the brokers have only the older transactions, which the cases with no pin then use")
				}
				l, cfg := s.linked(c.outageSetup)
				cfg.Producer.TransactionTimeout = timeout
				test(s, l, cfg, c.outageStart, func() {
					time.Sleep(timeout)
					s.ReadAll(s.out) // which waits for the coordinator's abort
				})
			})
		})
	}
	for name, c := range everyOutage(troupe.ClassicProtocol) {
		run(name, c, (*scene).rideOut)
	}
	for _, older := range []bool{false, true} {
		run(fmt.Sprint("consumer protocol,older=", older), outageCase{outageSetup{troupe.ConsumerProtocol, older}, outageStart{api: kmsg.EndTxn}}, (*scene).rideOut)
		run(fmt.Sprint("assign,older=", older), outageCase{outageSetup{"", older}, outageStart{api: kmsg.EndTxn}}, (*scene).rideOut)
		if !seesRivals {
			t.Log("no rival is tried, since the brokers lack DescribeTransactions")
			continue
		}
		for _, applied := range []bool{false, true} {
			run(fmt.Sprintf("rival,older=%v,applied=%v", older, applied), outageCase{outageSetup{"", older}, outageStart{kmsg.EndTxn, applied}}, (*scene).yieldToRival)
		}
	}
}
