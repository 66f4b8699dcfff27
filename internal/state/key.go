package state

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/troupe-go/troupe/internal/output"
)

// Epoch is the stretch of a partition's life that a call belongs to.
type Epoch interface{ Stale() bool }

var (
	// ErrBusy means that another call has had a key for too long to wait for it.
	ErrBusy = errors.New("the key is in another call")
	// ErrUnavailable means that the table is closed or about to be, or that the call no longer counts.
	ErrUnavailable = errors.New("the partition's state is not available")
)

// lockPatience is how long a call waits for its key. It is short, since the wait counts against handler_timeout.
const lockPatience = 20 * time.Millisecond

// Key is a key that is locked. Several topics, their retries and the timers each make calls, and take turns by this lock.
type Key struct {
	table *Table
	bytes []byte
	epoch Epoch
	quota *output.Quota
	entry *entry
	// value is in the form that stores keep.
	value []byte
	// granted is closed when a waiter gets the lock.
	granted chan struct{}
	// firing is set while a record's call runs one of the key's timers first. The table's lock guards it.
	firing bool
}

// Lock waits for a key, and loads it. A call whose epoch has ended loses its lock to the next that asks.
// quota counts what the call changes, until that is in the store.
func (t *Table) Lock(key []byte, epoch Epoch, quota *output.Quota) (*Key, error) {
	k := &Key{table: t, bytes: key, epoch: epoch, quota: quota}
	t.mu.Lock()
	err := k.lock()
	inStore := err == nil && !k.entry.hasValue() && len(key) > 0
	if inStore {
		t.replica.users.Add(1)
	} else if err == nil {
		k.value = k.entry.value
	}
	t.mu.Unlock()
	if inStore {
		k.value, err = t.replica.get(key)
	}
	if err != nil {
		k.Unlock()
		return nil, err
	}
	return k, nil
}

// lock needs the table's lock, which it gives up while it waits.
func (k *Key) lock() error {
	t := k.table
	if t.closed || k.epoch.Stale() {
		return ErrUnavailable
	}
	e := t.journal.entries[string(k.bytes)]
	if e == nil {
		e = &entry{key: string(k.bytes)}
		t.journal.entries[e.key] = e
	}
	k.entry = e
	if e.holder != nil && !e.holder.epoch.Stale() {
		return k.wait()
	}
	if e.holder != nil {
		e.holder.blameTimer()
	}
	e.holder = k
	return nil
}

var errTimerHung = errors.New("the timer's call was cancelled")

// blameTimer keeps a timer that hangs from spending the attempts of its key's records. It needs the table's lock.
func (k *Key) blameTimer() {
	if k.firing && k.epoch.Stale() && !k.table.closed {
		k.table.timerFailed(k.entry.key, errTimerHung, 0)
	}
}

func (k *Key) wait() error {
	t, e := k.table, k.entry
	k.granted = make(chan struct{})
	e.waiters = append(e.waiters, k)
	t.mu.Unlock()
	select {
	case <-k.granted:
	case <-time.After(lockPatience):
	}
	t.mu.Lock()
	e.waiters = slices.DeleteFunc(e.waiters, func(waiter *Key) bool { return waiter == k })
	switch {
	case t.closed:
		return ErrUnavailable
	case e.holder != k:
		return ErrBusy
	}
	return nil
}

// Unlock passes the key on to the call that has waited longest.
func (k *Key) Unlock() {
	t, e := k.table, k.entry
	t.mu.Lock()
	defer t.mu.Unlock()
	if e == nil || e.holder != k {
		return
	}
	k.blameTimer()
	e.holder = nil
	if len(e.waiters) > 0 {
		e.holder, e.waiters = e.waiters[0], e.waiters[1:]
		close(e.holder.granted)
	}
	t.journal.tidy(e)
}

// Apply makes a call's changes, unless counts, which runs under the table's lock, reports false.
func (k *Key) Apply(c *Call, counts func() bool) error {
	t, e, emitted := k.table, k.entry, c.end()
	defer emitted.Release()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed || e.holder != k || k.epoch.Stale() {
		return ErrUnavailable
	}
	if !counts() {
		return nil
	}
	t.journal.emit(k.quota, emitted)
	if was, is := firstDue(k.value), firstDue(c.value); was != 0 || is != 0 {
		t.schedule.set(e.key, is, c.timer != nil)
	}
	if !bytes.Equal(c.value, k.value) {
		t.journal.put(k.quota, e, c.value)
		k.value = c.value
	}
	k.firing = false
	return nil
}

// Finish is Apply for the record at an offset of an input.
func (k *Key) Finish(c *Call, in *Input, offset int64) error {
	return k.Apply(c, func() bool {
		counts := !in.has(offset)
		if counts {
			in.add(offset)
		}
		return counts
	})
}

// Overdue reports whether the key has a timer that is to fire before a record with this timestamp. If that timer has
// failed, it is tried again by itself, and wait is how long the record should let it.
func (k *Key) Overdue(timestamp time.Time) (overdue bool, wait time.Duration) {
	due := firstDue(k.value)
	if due == 0 || due > timestamp.UnixMilli() || due > time.Now().UnixMilli() {
		return false, 0
	}
	t := k.table
	t.mu.Lock()
	defer t.mu.Unlock()
	if a := t.schedule.byKey[k.entry.key]; a != nil && a.failures > 0 {
		return true, max(0, time.Until(time.UnixMilli(a.notBefore))) + lockPatience
	}
	k.firing = true
	return true, 0
}

// TimerFailed notes that the timer which was to fire before a record has not. It is tried again after delay, or with
// zero after a backoff.
func (k *Key) TimerFailed(err error, delay time.Duration) {
	t := k.table
	t.mu.Lock()
	defer t.mu.Unlock()
	if k.entry.holder == k && !k.epoch.Stale() {
		k.firing = false
		t.timerFailed(k.entry.key, err, delay)
	}
}
