package state

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// Config is a keyed actor, and the parts of the consumer that runs it.
type Config struct {
	Actor Actor
	Group string
	// Topics are those that the actor reads. The group subscribes to the first.
	Topics []string
	// Address is where other instances can reach this one, or empty.
	Address    string
	Protection envelope.Protection
	// MaxBytes is the largest record that the producer takes, by the setting LimitedBy.
	MaxBytes  int
	LimitedBy string
	// Backoff returns the wait after so many failures.
	Backoff        func(failures int) time.Duration
	ShowKeys       bool
	RequestTimeout time.Duration

	Queues   *envelope.Queues
	Cluster  *actors.Cluster
	Fetchers *actors.Fetchers
	Ledger   *committer.Ledger
	Bus      *events.Bus
	// Fail stops the consumer cleanly, with an error. It must not block.
	Fail func(error)
}

// Tables is the state of the partitions that one consumer owns. Any goroutine may call its methods.
type Tables struct {
	cfg Config
	// topic is nil until the state topic has been found, and found is closed then. stopped is closed by Stop.
	topic          atomic.Pointer[topic]
	found, stopped chan struct{}
	placements     candidates
	stamps         stamps
	open           sync.WaitGroup
	unbind         func()

	mu sync.Mutex
	// latest has each partition's newest table, until that has given up the store.
	latest map[int32]*Table
	// err is the first failure to close a store.
	err error
}

// NewTables returns tables of which none is open.
func NewTables(cfg Config) *Tables {
	return &Tables{cfg: cfg, found: make(chan struct{}), stopped: make(chan struct{}), latest: map[int32]*Table{}}
}

// Bind lets the actor read the tables, until Stop. ts may be nil.
func (ts *Tables) Bind() (err error) {
	if ts != nil {
		ts.unbind, err = ts.cfg.Actor.Bind(ts)
	}
	return err
}

// Group returns the consumer's group.
func (ts *Tables) Group() string { return ts.cfg.Group }

// Joined lists the topics that are read beside the one that the group subscribes to. ts may be nil.
func (ts *Tables) Joined() []string {
	if ts == nil {
		return nil
	}
	return ts.cfg.Topics[1:]
}

// Open returns the table of a partition that has been assigned. It is restored by its Admit. If ts is nil, so is the table.
func (ts *Tables) Open(tp kafka.TopicPartition) *Table {
	if ts == nil {
		return nil
	}
	t := &Table{
		TopicPartition: tp, tables: ts, released: make(chan struct{}), ready: make(chan struct{}), held: make(chan struct{}),
		refusals: map[string]*telemetry.Failure{},
	}
	t.life, t.end = context.WithCancel(context.Background())
	t.timers, t.replica.table = Timers{table: t, open: map[int64]*alarm{}}, t
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if before := ts.latest[tp.Partition]; before != nil {
		t.predecessor = before.released
	} else {
		none := make(chan struct{})
		close(none)
		t.predecessor = none
	}
	ts.latest[tp.Partition] = t
	ts.open.Add(1)
	return t
}

// release follows the close of a table's store.
func (ts *Tables) release(t *Table, err error) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.latest[t.Partition] == t {
		delete(ts.latest, t.Partition)
	}
	if err != nil {
		err = fmt.Errorf("closing the store of %v: %w", t.TopicPartition, err)
		ts.err = cmp.Or(ts.err, err)
		go ts.cfg.Fail(err)
	}
	close(t.released)
	ts.open.Done()
}

// table returns that of a partition that is owned, or nil.
func (ts *Tables) table(partition int32) *Table {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t := ts.latest[partition]; t != nil && t.life.Err() == nil {
		return t
	}
	return nil
}

// Describe adds a table's restore and timers to the snapshot of an owned partition. ts may be nil.
func (ts *Tables) Describe(s *telemetry.Partition) {
	if ts == nil {
		return
	}
	if t := ts.table(s.Partition); t != nil {
		t.describe(s)
	}
}

// Stop waits until the stores are closed, once the consumer has let its partitions go. It gives up on one that is still
// in use after request_timeout. ts may be nil.
func (ts *Tables) Stop() error {
	if ts == nil {
		return nil
	}
	close(ts.stopped)
	ts.unbind()
	closed := make(chan struct{})
	go func() {
		ts.open.Wait()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(ts.cfg.RequestTimeout):
		return fmt.Errorf("the store of actor %q is still in use, by a read or a write that has not ended", ts.cfg.Actor.Name)
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return ts.err
}
