package state

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/keyed/store"
	"github.com/troupe-go/troupe/supervisor"
)

// ErrStopped is the error of a read once the consumer has stopped.
var ErrStopped = errors.New("the consumer has stopped")

// NotOwnedError says that a key is in a partition that the consumer does not own.
type NotOwnedError struct{ Partition int32 }

func (e *NotOwnedError) Error() string { return fmt.Sprintf("partition %d is not owned", e.Partition) }

// Found is a key's committed value, in the form that stores keep. Nobody may change its bytes.
type Found = kafka.Record

// Get returns a key's committed value, which is nil if it has none. It waits for a partition that is being restored.
func (ts *Tables) Get(ctx context.Context, key []byte) (Found, error) {
	select {
	case <-ts.found:
	case <-ts.stopped:
		return Found{}, ErrStopped
	case <-ctx.Done():
		return Found{}, context.Cause(ctx)
	}
	topic := ts.topic.Load()
	if len(key) == 0 {
		return Found{}, nil
	}
	partition, known := ts.placeOf(key, topic.partitions)
	if !known {
		if _, err := ts.lookUpStamps(0).wait(ctx); err != nil {
			return Found{}, fmt.Errorf("finding the key's partition: %w", err)
		}
		partition, known = ts.placeOf(key, topic.partitions)
	}
	if !known {
		return Found{}, nil // its commit would have ruled the other places out
	}
	t, err := ts.table(partition), errClosed
	if t != nil {
		err = t.use(ctx)
	}
	if errors.Is(err, errClosed) {
		return Found{}, &NotOwnedError{partition}
	} else if err != nil {
		return Found{}, err
	}
	value, err := t.replica.get(key)
	return Found{Topic: topic.name, Partition: partition, Key: key, Value: value}, err
}

// use waits until the table's store can be read. Unless it fails, the store has one more user.
func (t *Table) use(ctx context.Context) error {
	select {
	case <-t.ready:
		return t.replica.use(ctx)
	case <-t.held:
		t.mu.Lock()
		defer t.mu.Unlock()
		return fmt.Errorf("%v is held: %s", t.TopicPartition, t.refusals[t.Topic].Error)
	case <-t.life.Done():
		return errClosed
	case <-ctx.Done():
		return fmt.Errorf("%v is being restored: %w", t.TopicPartition, context.Cause(ctx))
	}
}

// Scan yields the committed values of the partitions that are owned, and reports whether yield has always returned
// true. It fails if one of them is let go meanwhile.
func (ts *Tables) Scan(ctx context.Context, yield func(Found) bool) (more bool, _ error) {
	topic := ts.topic.Load()
	if topic == nil {
		return true, nil
	}
	var owned []*Table
	for partition := range topic.partitions {
		if t := ts.table(partition); t != nil {
			owned = append(owned, t)
		}
	}
	for _, t := range owned {
		more, err := t.scan(ctx, yield)
		if errors.Is(err, errClosed) {
			err = &NotOwnedError{t.Partition}
		}
		if !more || err != nil {
			return more, err
		}
	}
	return true, nil
}

// scanBatch is about how many bytes a scan reads ahead of its caller.
const scanBatch = 64 << 10

// scan reads the store on a goroutine of its own, which lets go once the table is closed. The partition's next table
// waits for that, so it must not depend on yield, which may be slow, or wait for that table in a Get.
func (t *Table) scan(ctx context.Context, yield func(Found) bool) (more bool, _ error) {
	if err := t.use(ctx); err != nil {
		return true, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(t.life, func() { cancel(errClosed) })()
	batches := make(chan []store.Change)
	ended := supervisor.Contain(func() error {
		defer t.replica.users.Done()
		defer close(batches)
		return t.replica.scan(ctx, batches)
	})
	for batch := range batches {
		for _, c := range batch {
			if ctx.Err() != nil {
				return true, context.Cause(ctx)
			}
			if !yield(Found{Topic: t.topic.name, Partition: t.Partition, Key: []byte(c.Key), Value: c.Value}) {
				return false, nil
			}
		}
	}
	return true, <-ended
}

func (r *replica) scan(ctx context.Context, batches chan<- []store.Change) (stopped error) {
	var batch []store.Change
	bytes := 0
	send := func() bool {
		select {
		case batches <- batch:
		case <-ctx.Done():
			stopped = context.Cause(ctx)
		}
		batch, bytes = make([]store.Change, 0, len(batch)), 0
		return stopped == nil
	}
	err := r.part.Scan(func(key string, value []byte) bool {
		batch, bytes = append(batch, store.Change{Key: key, Value: value}), bytes+len(key)+len(value)+entryBytes
		return bytes < scanBatch || send()
	})
	if err != nil {
		return r.fail(err)
	}
	if stopped == nil {
		send()
	}
	return stopped
}
