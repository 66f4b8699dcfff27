package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/source"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/keyed/store"
	"github.com/troupe-go/troupe/telemetry"
)

// restoreBatch is about how many bytes a restore gives the store at once.
const restoreBatch = 1 << 20

// storePatience is how long a restore keeps what it has fetched while it waits for its store, and others for memory.
const storePatience = 200 * time.Millisecond

// restorer brings a table's store up to the end of its partition of the state topic.
type restorer struct {
	table *Table
	cfg   *Config
	topic *topic
	tp    kafka.TopicPartition
	part  store.Partition
	mark  mark
	// changes are those that the store has yet to get, with about so many bytes.
	changes []store.Change
	bytes   int
	// checkpoint is the value of the last one that was read, and records counts the others.
	checkpoint []byte
	records    int64
}

// rebuild is why a store is of no use, and has to start from nothing.
type rebuild struct{ error }

// storeError is a failure that neither waiting nor rebuilding mends.
type storeError struct{ error }

func fromStore(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, store.ErrCorrupt):
		return rebuild{err}
	}
	return storeError{err}
}

// restore returns the last checkpoint, or nil if the partition has never had one. It tries until ctx ends, or the
// consumer has to stop. The input's stable offset must have been loaded: a transaction that had not added its offsets
// by then can no longer commit.
func (t *Table) restore(ctx context.Context) (*Checkpoint, error) {
	r := &restorer{table: t, cfg: &t.tables.cfg}
	began, rebuilt := time.Now(), false
	for attempts := 1; ; attempts++ {
		checkpoint, err := r.attempt(ctx)
		if useless := new(rebuild); errors.As(err, useless) && r.part != nil && !rebuilt {
			r.cfg.Bus.Emit(telemetry.StoreRebuilt{TopicPartition: t.TopicPartition, Reason: useless.error})
			rebuilt, err = true, fromStore(r.part.Clear())
			if err == nil {
				continue
			}
		}
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case err == nil:
			r.cfg.Bus.Emit(telemetry.StateRestored{TopicPartition: t.TopicPartition, Records: r.records, Took: time.Since(began)})
			return checkpoint, nil
		case errors.As(err, new(storeError)), errors.Is(err, store.ErrCorrupt), errors.As(err, new(*layoutError)):
			return nil, fmt.Errorf("restoring the state of %v: %w", t.TopicPartition, err)
		case !actors.Retriable(err) || actors.Persistent(attempts):
			t.hold(t.Topic, fmt.Errorf("restoring its state: %w", err), attempts)
		}
		rebuilt = false
		select {
		case <-time.After(max(r.cfg.Backoff(attempts), time.Millisecond)):
		case <-ctx.Done():
		}
	}
}

func (e rebuild) Unwrap() error    { return e.error }
func (e storeError) Unwrap() error { return e.error }

func (r *restorer) attempt(ctx context.Context) (*Checkpoint, error) {
	t := r.table
	first, end, err := r.lookUp(ctx)
	if err != nil {
		return nil, err
	}
	if r.part == nil {
		r.part, err = r.cfg.Actor.Store.Open(r.tp.Topic, r.tp.Partition)
		if err != nil {
			return nil, storeError{err}
		}
		t.replica.part = r.part
	}
	if err := r.resume(first, end); err != nil {
		return nil, err
	}
	began := time.Now()
	if err := r.read(ctx, max(first, r.mark.Offset), end); err != nil {
		return nil, err
	}
	if kept := r.topic.keepsDeletions; end > 0 && time.Since(r.mark.Current) > kept {
		return nil, rebuild{fmt.Errorf("the restore took longer than the delete.retention.ms of topic %q, which is %d, and may have missed deletions; raise that, and start the consumer again",
			r.tp.Topic, kept.Milliseconds())}
	}
	checkpoint, err := r.verify()
	if err != nil {
		return nil, err
	}
	if checkpoint != nil {
		r.mark.Owner, r.mark.Current = checkpoint.Owners[0], began
		if err := r.flush(); err != nil {
			return nil, err
		}
	}
	return checkpoint, fromStore(t.loadTimers(r.topic))
}

// lookUp finds the state topic, and the first offset and the high watermark of the table's partition.
func (r *restorer) lookUp(ctx context.Context) (first, end int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, r.cfg.RequestTimeout)
	defer cancel()
	r.topic, err = r.table.tables.refresh(ctx)
	if err != nil {
		return 0, 0, err
	}
	r.tp = kafka.TopicPartition{Topic: r.topic.name, Partition: r.table.Partition}
	return r.cfg.Cluster.Bounds(ctx, r.tp)
}

// resume reads the store's mark, and fails unless the store can go on from there.
func (r *restorer) resume(first, end int64) error {
	r.mark, r.changes, r.bytes, r.checkpoint = mark{Log: r.topic.log, Offset: -1, Current: time.Now()}, nil, 0, nil
	stored := r.part.Mark()
	if stored == nil {
		return nil
	}
	m := &r.mark
	switch err := json.Unmarshal(stored, m); {
	case err != nil || m.Version != version:
		return rebuild{errors.New("its mark cannot be read")}
	case m.Log.Differs(r.topic.log):
		return rebuild{errors.New("it is a copy of another cluster's state topic, or of one that was deleted")}
	case m.Offset < first || m.Offset >= end:
		return rebuild{errors.New("the state topic does not have the record that it ends with")}
	case time.Since(m.Current) > r.topic.keepsDeletions/2:
		return rebuild{errors.New("it is older than half the state topic's delete.retention.ms, and may have missed deletions")}
	}
	m.Log = r.topic.log
	return nil
}

// verify returns the last checkpoint, and fails if what the store had before does not lead up to it.
func (r *restorer) verify() (checkpoint *Checkpoint, err error) {
	if r.checkpoint != nil {
		checkpoint, err = decodeCheckpoint(r.checkpoint)
		if err != nil {
			return nil, actors.Final(err)
		}
	}
	if r.mark.Owner != (Owner{}) && (checkpoint == nil || !checkpoint.follows(r.mark.Owner)) {
		return nil, rebuild{errors.New("it has missed too many owners, or has changes that the state topic has lost")}
	}
	return checkpoint, nil
}

// read goes through the committed records up to end. An open transaction before that keeps it waiting.
func (r *restorer) read(ctx context.Context, from, end int64) error {
	woken, account := make(chan struct{}, 1), r.cfg.Fetchers.Config().Budget.Open()
	log := source.NewLog(source.Config{
		Fetchers: r.cfg.Fetchers, Account: account, Partition: r.tp, TopicID: r.topic.id, End: new(atomic.Int64),
		Wake: func() {
			select {
			case woken <- struct{}{}:
			default:
			}
		},
	})
	defer account.Forget()
	defer account.Close()
	defer log.Drop()
	for at := kafka.At(from); at.Offset < end; {
		r.table.restoring(telemetry.Restore{Done: at.Offset - from, Total: end - from})
		run, ok, err := log.Next(at)
		if ok {
			at, err = run.Next, r.take(run)
		}
		if err == nil && r.bytes >= restoreBatch {
			err = r.flushGivingWay(log, account)
		}
		switch {
		case errors.As(err, new(*actors.TruncatedError)), errors.Is(err, kafka.OffsetOutOfRange), errors.Is(err, actors.ErrTopicReplaced):
			return rebuild{err}
		case err != nil:
			return fmt.Errorf("topic %q: %w", r.tp.Topic, err)
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case !ok:
			select {
			case <-woken:
			case <-ctx.Done():
			}
		}
	}
	return nil
}

func (r *restorer) take(run source.Run) error {
	defer run.Memory.Release()
	for record := range run.Batch.All() {
		key := KeyOf(&record)
		if IsCheckpoint(&record) {
			r.checkpoint, r.mark.Offset = append(r.checkpoint[:0], record.Value...), record.Offset
		} else if key != nil {
			value, err := ValueOf(&record, r.cfg.Protection.Keys)
			if err != nil {
				return actors.Final(fmt.Errorf("offset %d: %w", record.Offset, err))
			}
			r.changes = append(r.changes, store.Change{Key: string(key), Value: value, Due: firstDue(value)})
			r.bytes, r.records, r.mark.Offset = r.bytes+len(key)+len(value)+entryBytes, r.records+1, record.Offset
		}
	}
	return nil
}

// flushGivingWay is flush during a read. No reclaimer looks at a restore, so it gives its memory up by itself.
func (r *restorer) flushGivingWay(log *source.Log, account *actors.Account) error {
	flushed := make(chan struct{})
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer close(flushed)
	watcher.Go(func() {
		for {
			select {
			case <-flushed:
				return
			case <-time.After(storePatience):
			}
			if r.cfg.Fetchers.Config().Budget.Waiting(account) {
				log.Drop()
				return
			}
		}
	})
	return r.flush()
}

func (r *restorer) flush() error {
	changes := r.changes
	r.changes, r.bytes = make([]store.Change, 0, len(changes)), 0
	return fromStore(r.part.Apply(changes, r.mark.encode()))
}
