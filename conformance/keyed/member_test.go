//go:build unix

package keyed_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/conformance/internal/fleet"
	"github.com/troupe-go/troupe/keyed"
	"github.com/troupe-go/troupe/keyed/disk"
	"github.com/troupe-go/troupe/keyed/store"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/telemetry"
)

const (
	actorName = "totals"
	// timerDelay is shorter than a session, so a member that is frozen until it has lost that wakes with timers due.
	timerDelay = 1500 * time.Millisecond
)

const (
	// timersPending follows a commit, if timers were set since the one before.
	timersPending fleet.News = "timers pending"
	panicked      fleet.News = "panicked"
	// A restore has caughtUp if the store was not empty, and is restored otherwise.
	caughtUp fleet.News = "caught up"
	restored fleet.News = "restored"
)

type memberSpec struct {
	Brokers                    []string
	Group, In, Out, InstanceID string
	// Disk is the store's directory, or empty for the memory store.
	Disk    string
	Session time.Duration
	size
}

// total is a key's state, and a timer's output.
type total struct{ Count, Sum uint32 }

func (t total) encode() []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(make([]byte, 0, 8), t.Count), t.Sum)
}

func totalOf(b []byte) total {
	return total{binary.BigEndian.Uint32(b), binary.BigEndian.Uint32(b[4:])}
}

type codec struct{ serde.EncoderFunc[total] }

func (codec) Decode(_ context.Context, r troupe.Record, t *total) error {
	*t = totalOf(r.Value)
	return nil
}

// A key has one record in each round, whose value is the round's number. It sets its one timer in the round that
// timerRound gives. That timer emits the total so far, and deletes the key if startsOver.
func (s size) timerRound(key uint32) uint32 { return key / 2 % s.Rounds }
func startsOver(key uint32) bool            { return key%2 == 0 }

// counter is the actor.
type counter struct {
	spec memberSpec
	// panics has the first call of a process panic, and one in so many after that. Zero has none do.
	panics         uint32
	calls, firings atomic.Uint32
	timersSet      atomic.Bool
}

func (c *counter) record(_ context.Context, k *keyed.Key[total], r troupe.Record) error {
	round := binary.BigEndian.Uint32(r.Value)
	k.State = total{k.State.Count + 1, k.State.Sum + round}
	if round == c.spec.timerRound(binary.BigEndian.Uint32(k.Key)) {
		k.SetTimer("report", time.Now().Add(timerDelay))
		c.timersSet.Store(true)
	}
	c.mayPanic(&c.calls)
	return nil
}

func (c *counter) timer(_ context.Context, k *keyed.Key[total], _ string) error {
	err := k.Emit(troupe.To(c.spec.Out), troupe.Message{Key: k.Key, Value: k.State.encode()})
	if startsOver(binary.BigEndian.Uint32(k.Key)) {
		k.Delete()
	}
	c.mayPanic(&c.firings)
	return err
}

func (c *counter) mayPanic(calls *atomic.Uint32) {
	if c.panics > 0 && calls.Add(1)%c.panics == 1 {
		fmt.Println(panicked)
		panic("a planned panic")
	}
}

// reportingStore tells whether each partition that is opened has anything.
type reportingStore struct{ store.Store }

func (s reportingStore) Open(topic string, partition int32) (store.Partition, error) {
	p, err := s.Store.Open(topic, partition)
	if err == nil && p.Mark() != nil {
		fmt.Println(caughtUp)
	} else {
		fmt.Println(restored)
	}
	return p, err
}

func (c *counter) actors(s store.Store) *keyed.Actors[total] {
	encode := func(t total) ([]byte, error) { return t.encode(), nil }
	return keyed.New(actorName, codec{encode}, keyed.Actor[total]{Record: c.record, Timer: c.timer}, keyed.WithStore(s))
}

func (spec memberSpec) config() troupe.Config {
	cfg := troupe.Config{Brokers: spec.Brokers, Group: spec.Group, Topics: []string{spec.In}, Logger: zap.NewNop()}
	cfg.Membership = troupe.MembershipConfig{InstanceID: spec.InstanceID, SessionTimeout: spec.Session, HeartbeatInterval: spec.Session / 8}
	cfg.Producer.TransactionTimeout = 2 * spec.Session
	return cfg
}

func TestMain(m *testing.M) { fleet.Main(m, runMember) }

func runMember(ctx context.Context, spec memberSpec) error {
	c, cfg := &counter{spec: spec, panics: spec.Keys / 2}, spec.config()
	cfg.Subscribers = append(cfg.Subscribers, func(e telemetry.Event) {
		switch e.(type) {
		case telemetry.Assigned:
			fmt.Println(fleet.Assigned)
		case telemetry.Committed:
			if c.timersSet.Swap(false) {
				fmt.Println(timersPending)
			}
		}
	})
	kept := store.Memory(store.DefaultMemoryLimit)
	if spec.Disk != "" {
		onDisk, err := disk.Open(spec.Disk)
		if err != nil {
			return err
		}
		kept = onDisk // it is never closed, since a member ends by being killed
	}
	return troupe.Run(ctx, cfg, c.actors(reportingStore{kept}).Handler())
}
