package control

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// leaveGrace is how long a member that has stopped tries to take its report back.
const leaveGrace = time.Second

// ordersKept is how long a release and its answer stay in the topic.
const ordersKept = 24 * time.Hour

var errNotFound = errors.New("the control topic has not answered yet")

// Config is what an agent needs of its consumer.
type Config struct {
	// InstanceID names the member, if it is set.
	InstanceID     string
	RequestTimeout time.Duration
	Bus            *events.Bus
	Cluster        *actors.Cluster
	Log            Log
	Producer       *producer.Producer
	// Ensure finds or creates the topic, and returns its name.
	Ensure   func(context.Context) (string, error)
	Snapshot func() (telemetry.Member, []telemetry.Partition)
	// SetPaused replaces the test of which partitions the group has paused.
	SetPaused func(func(kafka.TopicPartition) bool)
	Release   func(context.Context, Release) error
}

// Agent is the stable handle of a member's control actor. Any goroutine may call its methods.
type Agent struct {
	cfg      Config
	id, name string
	board    Board
	// settled is closed once the first read of the pauses has succeeded, or has failed for a cause that will not pass.
	settled chan struct{}
	settle  func()

	mu        sync.Mutex
	topic     string // empty until it is found
	pauses    Pauses // nil until they are read, and never changed in place
	nextOrder int64
	// err is the latest failure to read the orders.
	err error
	// waitUntil is set by the first AwaitPauses, and waited once that wait is over.
	waitUntil time.Time
	waited    bool
	// obeyed has the expiry of each release that has been begun, by its ID.
	obeyed map[string]time.Time
	// listed says that a report has been sent, and left that no more may be.
	listed, left bool
}

// NewAgent returns an agent whose actor is yet to be started.
func NewAgent(cfg Config) *Agent {
	host, _ := os.Hostname() // the process id alone will do
	a := &Agent{
		cfg: cfg, id: rand.Text(), name: cmp.Or(cfg.InstanceID, fmt.Sprintf("%s/%d", host, os.Getpid())),
		settled: make(chan struct{}), err: errNotFound, obeyed: map[string]time.Time{},
	}
	a.settle = sync.OnceFunc(func() { close(a.settled) })
	return a
}

// Child describes the actor. Consuming does not depend on it, so it never takes the tree down.
func (a *Agent) Child(policy supervisor.Policy) supervisor.Child {
	policy.Type, policy.OnExhausted = supervisor.Permanent, supervisor.Hold
	return supervisor.Child{Name: "control", New: func() actor.Actor { return &controller{agent: a} }, Policy: policy}
}

// AwaitPauses returns once the standing pauses apply. All calls together wait for request_timeout at most, counted from the first.
func (a *Agent) AwaitPauses(ctx context.Context) {
	a.mu.Lock()
	if a.waitUntil.IsZero() {
		a.waitUntil = time.Now().Add(a.cfg.RequestTimeout)
	}
	waiting, cancel := context.WithDeadline(ctx, a.waitUntil)
	a.mu.Unlock()
	defer cancel()
	select {
	case <-a.settled:
	case <-waiting.Done():
	}
	if ctx.Err() != nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.waited && a.pauses == nil {
		a.cfg.Bus.Emit(telemetry.PausesUnknown{Err: a.err})
	}
	a.waited = true
}

// Pauses lists the standing pauses. a may be nil.
func (a *Agent) Pauses() []telemetry.Pause {
	if a == nil {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.pauses.List()
}

// Reports returns each member's latest report, with this one's state as it is now. After an error they may be old.
func (a *Agent) Reports(ctx context.Context) ([]telemetry.Report, error) {
	a.mu.Lock()
	topic, err := a.topic, a.err
	a.mu.Unlock()
	if topic != "" {
		err = a.board.Update(ctx, Topic{a.cfg.Log, topic})
	}
	return a.board.Reports(a.report()), err
}

func (a *Agent) report() telemetry.Report {
	a.mu.Lock()
	r := telemetry.Report{ID: a.id, Name: a.name, At: time.Now(), NextOrder: a.nextOrder, Own: true}
	a.mu.Unlock()
	r.Member, r.Partitions = a.cfg.Snapshot() // second, so that it shows the effect of the orders that the report counts
	return r
}

// send never waits, and takes none of the buffer that dead letters need. It needs the lock, which orders a report
// before the tombstone of Leave.
func (a *Agent) send(ctx context.Context, partition int32, m kafka.Message) producer.Future {
	to := producer.Unbuffered(producer.To(a.topic).Partition(partition).Compression("none"))
	return a.cfg.Producer.Send(ctx, &to, &m)
}

// store writes a record, unless the member has left, and waits for that.
func (a *Agent) store(ctx context.Context, partition int32, m kafka.Message) error {
	a.mu.Lock()
	if a.left {
		a.mu.Unlock()
		return nil
	}
	a.listed = a.listed || partition == Reports
	sent := a.send(ctx, partition, m)
	a.mu.Unlock()
	_, err := sent.Wait(ctx)
	return err
}

// Leave takes the member's report back, so that it does not pass for one that has gone quiet. a may be nil.
func (a *Agent) Leave() {
	if a == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), leaveGrace)
	defer cancel()
	a.mu.Lock()
	a.left = true
	if !a.listed {
		a.mu.Unlock()
		return
	}
	sent := a.send(ctx, Reports, kafka.Message{Key: []byte(reportPrefix + a.id)})
	a.mu.Unlock()
	_, _ = sent.Wait(ctx) // failing that, the report expires
}

// sweep removes what has expired. Any member may, and one that fails leaves it to the next sweep.
func (a *Agent) sweep(ctx context.Context, t Topic) {
	for partition, age := range map[int32]time.Duration{Orders: ordersKept, Reports: forgetAfter} {
		keys, err := t.expired(ctx, partition, time.Now().Add(-age))
		for key := range keys {
			if err == nil {
				err = a.store(ctx, partition, kafka.Message{Key: []byte(key)})
			}
		}
	}
}
