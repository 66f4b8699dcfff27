package state

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/troupe-go/troupe/internal/admin"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/keyed/store"
	"github.com/troupe-go/troupe/supervisor"
)

// ErrStopped is the error of a read once the consumer has stopped.
var ErrStopped = errors.New("the consumer has stopped")

// NotOwnedError says that a key may be in a partition that the consumer does not own.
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
	found, err := ts.find(ctx, topic, key)
	if errors.As(err, new(*NotOwnedError)) && len(ts.placesOf(key, topic.partitions)) > 1 {
		ts.stamps(ctx) // other members' keys may have ruled some places out
		return ts.find(ctx, topic, key)
	}
	return found, err
}

func (ts *Tables) find(ctx context.Context, topic *topic, key []byte) (found Found, elsewhere error) {
	if len(key) == 0 {
		return found, nil
	}
	for _, partition := range ts.placesOf(key, topic.partitions) {
		t, err := ts.table(partition), errClosed
		if t != nil {
			err = t.use(ctx)
		}
		if errors.Is(err, errClosed) {
			if elsewhere == nil {
				elsewhere = &NotOwnedError{partition}
			}
			continue
		} else if err != nil {
			return found, err
		}
		value, err := t.replica.get(key)
		if value != nil || err != nil {
			return Found{Topic: topic.name, Partition: partition, Key: key, Value: value}, err
		}
	}
	return found, elsewhere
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

// ownersFresh is how long one look at the group's commits answers for who owns what.
const ownersFresh = 500 * time.Millisecond

// owners is what the group's commits say of each partition. An owner commits as soon as it has restored one.
type owners struct {
	mu     sync.Mutex
	latest *ownersLookup
}

type ownersLookup struct {
	began time.Time
	// done is closed once stamps is set. It is empty if the lookup failed.
	done   chan struct{}
	stamps map[int32]committer.StateStamp
}

// Owner returns the address of the member that last committed a partition, or nothing if that is this one, has
// none, or cannot be found out.
func (ts *Tables) Owner(ctx context.Context, partition int32) string {
	if address := ts.stamps(ctx)[partition].Address; address != ts.cfg.Address {
		return address
	}
	return ""
}

func (ts *Tables) stamps(ctx context.Context) map[int32]committer.StateStamp {
	o := &ts.owners
	o.mu.Lock()
	if o.latest == nil || o.latest.stamps != nil && time.Since(o.latest.began) >= ownersFresh {
		o.latest = &ownersLookup{began: time.Now(), done: make(chan struct{})}
		go ts.lookUpOwners(o.latest)
	}
	lookup := o.latest
	o.mu.Unlock()
	select {
	case <-lookup.done:
		return lookup.stamps
	case <-ctx.Done():
		return nil
	}
}

func (ts *Tables) lookUpOwners(lookup *ownersLookup) {
	defer close(lookup.done)
	partitions := make([]kafka.TopicPartition, ts.topic.Load().partitions)
	for i := range partitions {
		partitions[i] = kafka.TopicPartition{Topic: ts.cfg.Topics[0], Partition: int32(i)}
	}
	ctx, cancel := context.WithTimeout(context.Background(), ts.cfg.RequestTimeout)
	defer cancel()
	offsets, _ := admin.Committed(ctx, ts.cfg.Cluster, ts.cfg.Group, partitions...) // the reader is told that no address is known
	stamps := map[int32]committer.StateStamp{}
	for tp, offset := range offsets {
		stamp, _ := committer.ParseStamp(offset.Metadata)
		stamps[tp.Partition] = stamp.State
		ts.placements.narrow(Placements(stamp.State.Placements))
	}
	ts.owners.mu.Lock()
	defer ts.owners.mu.Unlock()
	lookup.stamps = stamps
}
