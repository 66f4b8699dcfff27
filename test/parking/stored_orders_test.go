package parking_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/parking"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/telemetry/health"
)

// listed reads partition 0 of the parked topic as the command does, with no encryption key.
func (s *scene) listed() []parking.Listed {
	contents := parking.NewContents(s.TP(0), envelope.Keys{})
	for _, r := range s.ReadAll(s.parkedTopic()) {
		rig.Is(s.T, contents.Add(&kafka.Record{Offset: r.Offset, Timestamp: r.Timestamp, Key: r.Key, Value: r.Value}), nil)
	}
	return contents.List()
}

func (s *scene) store(order kafka.Message) {
	s.Produce(&kgo.Record{Topic: s.parkedTopic(), Key: order.Key, Value: order.Value})
}

// obeyed stores an order, and checks that its tombstone is committed within a few commit intervals.
func (s *scene) obeyed(order kafka.Message) {
	s.T.Helper()
	s.store(order)
	time.Sleep(15 * time.Second)
	rig.Equal(s.T, "the order that is left", string(s.live()[string(order.Key)]), "")
}

// parkAndIdle starts a member that parks keys 0 and 1 with four records each, and will not try them by itself for a day.
func (s *scene) parkAndIdle() (*rig.Member, []parking.Listed) {
	s.cfg.Failure.Attempts, s.cfg.Failure.Backoff = 1, troupe.Backoff{Min: 48 * time.Hour, Max: 48 * time.Hour}
	s.setBroken(true, 0, 1)
	s.feed(2, 4)
	m := s.Start(s.cfg, troupe.Each(s.deliver))
	awaitParked(s.T, m, 2, 8)
	time.Sleep(2 * time.Minute)
	return m, s.listed()
}

func eachSetup(t *testing.T, test func(*testing.T, *scene)) {
	for name, prepare := range map[string]func(*scene){
		"plain":        func(*scene) {},
		"by key":       func(s *scene) { s.cfg.Concurrency = 8 },
		"exactly once": func(s *scene) { s.cfg.Producer.TransactionalID = "exact" },
		"encrypted":    (*scene).encrypt,
	} {
		t.Run(name, func(t *testing.T) {
			virtual(t, 1, func(t *testing.T, s *scene) {
				prepare(s)
				test(t, s)
			})
		})
	}
}

const behind = ": it was parked behind an earlier record of its key"

func TestARunningOwnerObeysStoredOrders(t *testing.T) {
	eachSetup(t, func(t *testing.T, s *scene) {
		m, keys := s.parkAndIdle()
		m.Pause()
		s.obeyed(keys[0].Order(parking.Skip, false))
		m.Resume()
		time.Sleep(time.Minute)
		rig.Equal(t, "the oldest record of key 0", s.listed()[1].Offset, 2)
		all := s.listed()[1].Order(parking.DeadLetter, true)
		s.feed(1, 1) // it comes after the listing, so the order leaves it
		awaitParked(t, m, 2, 8)
		s.obeyed(all)
		rig.Equal(t, "dead letters", s.deadLetters(), []string{"1: " + errBroken.Error(), "2" + behind, "3" + behind})

		s.setBroken(false, 0, 1)
		s.obeyed(keys[1].Order(parking.Try, false))
		rig.Equal(t, "delivered", [][]int{s.delivered(0), s.delivered(1)}, [][]int{nil, upTo(0, 4)})
		s.obeyed(keys[0].Order(parking.Try, false))
		rig.Equal(t, "delivered", s.delivered(0), []int{4})
		rig.Equal(t, "records left in the parked topic", len(s.live()), 0)
	})
}

func TestTheNextOwnerObeysStoredOrdersBeforeItTriesTheirRecords(t *testing.T) {
	eachSetup(t, func(t *testing.T, s *scene) {
		m, keys := s.parkAndIdle()
		m.Close()
		s.store(keys[0].Order(parking.Skip, true))
		s.store(keys[0].Order(parking.DeadLetter, false))
		s.store(keys[1].Order(parking.Skip, false))
		rig.Equal(t, "pending", s.listed()[0].Pending, []parking.Pending{{Action: parking.DeadLetter, Records: 1}, {Action: parking.Skip, Records: 4}})

		s.setBroken(false, 0, 1)
		s.feed(2, 1)
		time.Sleep(100 * time.Hour) // both keys are due
		m = s.Start(s.cfg, troupe.Each(s.deliver))
		s.await()
		m.Close()
		rig.Equal(t, "delivered", [][]int{s.delivered(0), s.delivered(1)}, [][]int{{4}, upTo(1, 5)})
		rig.Equal(t, "dead letters", s.deadLetters(), []string{"0: " + errBroken.Error()})
		rig.Equal(t, "records left in the parked topic", len(s.live()), 0)
	})
}

func TestALateOrderDoesNothing(t *testing.T) {
	eachSetup(t, func(t *testing.T, s *scene) {
		m, keys := s.parkAndIdle()
		// Key 0 loses its oldest record. Key 1 drains, and is parked again.
		rig.Is(t, m.Release(t.Context(), s.TP(0), 0, troupe.Skip), nil)
		s.setBroken(false, 1)
		rig.Is(t, m.TryParked(t.Context(), s.TP(0), 1), nil)
		rig.Await[telemetry.KeyResumed](m, 1)
		s.setBroken(true, 1)
		s.feed(2, 2)
		awaitParked(t, m, 2, 7)

		late := []kafka.Message{keys[0].Order(parking.Skip, false), keys[1].Order(parking.Skip, true), keys[1].Order(parking.DeadLetter, false)}
		for _, order := range late {
			s.obeyed(order)
		}
		m.Close()
		for _, order := range late {
			s.store(order)
		}
		rig.Equal(t, "pending", len(s.listed()[0].Pending)+len(s.listed()[1].Pending), 0)
		s.setBroken(false, 0, 1)
		time.Sleep(100 * time.Hour)
		m = s.Start(s.cfg, troupe.Each(s.deliver))
		s.await()
		m.Close()
		rig.Equal(t, "delivered", [][]int{s.delivered(0), s.delivered(1)}, [][]int{upTo(1, 6), upTo(0, 6)})
		rig.Equal(t, "records left in the parked topic", len(s.live()), 0)
	})
}

func TestAStoredOrderEndsACallThatHangs(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		m, keys := s.parkAndIdle()
		m.Close()
		m = s.Start(s.cfg, troupe.Each(func(ctx context.Context, _ troupe.Record) error {
			<-ctx.Done()
			return ctx.Err()
		}))
		awaitParked(t, m, 2, 8)
		s.obeyed(keys[0].Order(parking.Try, false))
		s.obeyed(keys[0].Order(parking.Skip, true))
		awaitParked(t, m, 1, 4)
	})
}

func TestOrdersForAllTheirRecordsFreeAPartitionWhoseKeysCannotBeDecrypted(t *testing.T) {
	virtual(t, 1, func(t *testing.T, s *scene) {
		keyless := s.cfg
		s.encrypt()
		m, keys := s.parkAndIdle()
		m.Close()
		s.setBroken(false, 0, 1)
		s.feed(2, 1)
		m = s.Start(keyless, troupe.Each(s.deliver))
		rig.Await[telemetry.PartitionHeld](m, 2)

		s.store(keys[0].Order(parking.DeadLetter, true))
		s.store(keys[1].Order(parking.Skip, false))
		time.Sleep(5 * time.Minute)
		rig.Equal(t, "while a key has records that no order covers", m.Snapshot().Partitions[0].State, telemetry.Held)
		reason := health.Options{}.Partition(m.Snapshot().Partitions[0]).Reason
		rig.Equal(t, "the probe names the setting in "+reason, strings.Contains(reason, "failure.dead_letter_keys"), true)
		s.store(keys[1].Order(parking.Skip, true))
		s.await()
		awaitParked(t, m, 0, 0)
		rig.Equal(t, "state", m.Snapshot().Partitions[0].State, telemetry.Running)
		m.Close()
		rig.Equal(t, "delivered", [][]int{s.delivered(0), s.delivered(1)}, [][]int{{4}, {4}})
		rig.Equal(t, "dead letters, opened with the key", s.deadLetters(), []string{"0: " + errBroken.Error(), "1: ", "2: ", "3: "})
	})
}
