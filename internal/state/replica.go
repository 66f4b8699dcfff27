package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/troupe-go/troupe/keyed/store"
	"github.com/troupe-go/troupe/supervisor"
)

// mark says how much of the state topic a store has.
type mark struct {
	Version int `json:"version"`
	Log     Log `json:"log"`
	// Offset is that of the last record that the store has.
	Offset int64 `json:"offset"`
	// Owner is that of the last checkpoint that is known to lie in the log's past. It is zero during a first restore.
	Owner Owner `json:"owner"`
	// Current is when the store was last known to lack no deletion.
	Current time.Time `json:"current"`
}

func (m mark) encode() []byte {
	m.Version = version
	text, _ := json.Marshal(m) // it has nothing that could fail
	return text
}

// replica is a table's partition of the store. Committed changes reach it in order, on a goroutine of its own.
type replica struct {
	table *Table
	// part is set by the restore. users counts those who may be using it, and is added to under the table's lock.
	part  store.Partition
	users sync.WaitGroup

	// The table's lock guards the rest. next is what waits for the store, and stored is closed once that has all of it.
	next    batch
	mark    mark
	stored  chan struct{}
	pending bool
	writing bool
	// err is set once the store has failed.
	err error
}

// get ends one use of the store.
func (r *replica) get(key []byte) ([]byte, error) {
	defer r.users.Done()
	value, err := r.part.Get(key)
	if err != nil {
		return nil, r.fail(err)
	}
	return value, nil
}

// add queues committed changes. It needs the lock.
func (r *replica) add(b batch, m mark) {
	r.next.add(b)
	r.mark = m
	if !r.pending {
		r.pending, r.stored = true, make(chan struct{})
	}
	if !r.writing {
		r.writing = true
		r.users.Go(r.write)
	}
}

func (r *replica) write() {
	t := r.table
	t.mu.Lock()
	defer t.mu.Unlock()
	for r.pending {
		b, m, stored, err := r.next, r.mark, r.stored, r.err
		r.next, r.pending = batch{}, false
		t.mu.Unlock()
		if err == nil {
			err = <-supervisor.Contain(func() error { return r.part.Apply(b.changes, m.encode()) })
		}
		if err != nil {
			_ = r.fail(err)
			b.entries = nil // they still have the only right values
		}
		t.mu.Lock()
		t.journal.stored(b)
		close(stored)
	}
	r.writing = false
}

// fail has a corrupt store rebuilt, and for any other error stops the consumer. It returns the error for a caller.
func (r *replica) fail(cause error) error {
	t, cfg := r.table, &r.table.tables.cfg
	err := fmt.Errorf("the store of %v: %w", t.TopicPartition, cause)
	t.mu.Lock()
	first, closed := r.err == nil, t.closed
	if first {
		r.err = err
	}
	t.mu.Unlock()
	switch {
	case !first || closed:
	case errors.Is(err, store.ErrCorrupt):
		cfg.Ledger.Config().Reload(err)
	default:
		cfg.Fail(err)
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

// use waits until the store has all that is committed now. Unless it fails, users has one more.
func (r *replica) use(ctx context.Context) error {
	t := r.table
	t.mu.Lock()
	stored := r.stored
	t.mu.Unlock()
	if stored != nil {
		select {
		case <-stored:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.closed:
		return errClosed
	case r.err != nil:
		return r.err
	}
	r.users.Add(1)
	return nil
}

var errClosed = errors.New("the partition is no longer owned")

// close waits for the users of a closed table.
func (r *replica) close() error {
	r.users.Wait()
	if r.part == nil {
		return nil
	}
	return <-supervisor.Contain(func() (err error) {
		if errors.Is(r.err, store.ErrCorrupt) {
			err = r.part.Clear()
		}
		return errors.Join(err, r.part.Close())
	})
}
