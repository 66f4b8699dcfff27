package deadletter

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/envelope"
)

// progressEvery is the number of records between two reports.
const progressEvery = 1 << 12

// Progress says how far a scan has come. Done reaches Total unless the scan ends early.
type Progress struct {
	// Done and Total count offsets, each twice: a partition is read once to find
	// what is open, and again for the entries.
	Done, Total int64
	// Found counts the entries that the filter has picked.
	Found int64
}

// stored is an open entry as it lies in the topic.
type stored struct {
	Entry
	at troupe.Record
	// err is set if the record is not an entry, or if the filter cannot judge it.
	err error
}

func (s stored) fault(err error) *EntryError {
	return &EntryError{troupe.TopicPartition{Topic: s.at.Topic, Partition: s.at.Partition}, s.at.Offset, err}
}

// errStopScan ends a scan early.
var errStopScan = errors.New("no more entries are wanted")

// Entries yields the entries that were open when it began, in the topic's order.
// After an [*EntryError] it goes on if the loop does; any other error is the last.
// With [ErrWrongKey] it also yields the entry, still sealed.
// A topic that does not exist is a kafka.UnknownTopicOrPartition.
func (s *Store) Entries(ctx context.Context, f Filter) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		var open int64
		err := s.scan(ctx, f, func(found stored) error {
			e, err := found.Entry, found.err
			if err == nil {
				open++
				e, err = s.keys.Open(e)
				if errors.Is(err, envelope.ErrNoKey) || errors.Is(err, ErrRedacted) {
					err = nil
				}
			}
			if err != nil {
				err = found.fault(err)
			}
			if !yield(e, err) {
				return errStopScan
			}
			return nil
		})
		if err == nil && f.picksAll() {
			s.counters.open.Store(&open)
		} else if err != nil && !errors.Is(err, errStopScan) {
			yield(Entry{}, err)
		}
	}
}

// Get returns the open entry with this id, or [ErrNotFound].
func (s *Store) Get(ctx context.Context, id string) (Entry, error) {
	for e, err := range s.Entries(ctx, Filter{IDs: []string{id}}) {
		return e, err
	}
	return Entry{}, fmt.Errorf("%.300q: %w", id, ErrNotFound)
}

// scanner is one reading of the topic.
type scanner struct {
	*Store
	Filter
	Progress
	ids   map[string]bool
	visit func(stored) error
}

// scan visits each open entry that the filter picks. It returns errStopScan at the limit.
func (s *Store) scan(ctx context.Context, f Filter, visit func(stored) error) error {
	if err := f.check(); err != nil {
		return err
	}
	if err := s.locate(ctx); err != nil {
		return err
	}
	partitions, err := s.client.Partitions(ctx, s.Topic())
	if err != nil {
		return err
	}
	starts, err := s.client.Offsets(ctx, troupe.Earliest, partitions...)
	if err != nil {
		return err
	}
	ends, err := s.client.Offsets(ctx, troupe.Latest, partitions...)
	if err != nil {
		return err
	}
	sc := &scanner{Store: s, Filter: f, ids: map[string]bool{}, visit: visit}
	for _, id := range f.IDs {
		sc.ids[id] = true
	}
	for _, tp := range partitions {
		sc.Total += 2 * (ends[tp] - starts[tp])
	}
	defer sc.report()
	for _, tp := range partitions {
		if err := sc.partition(ctx, tp, starts[tp], ends[tp]); err != nil {
			return err
		}
	}
	return nil
}

func (sc *scanner) report() {
	if sc.options.Progress != nil {
		sc.options.Progress(sc.Progress)
	}
}

// partition scans one partition. It needs no other's index, since a tombstone is written to its entry's partition.
func (sc *scanner) partition(ctx context.Context, tp troupe.TopicPartition, start, end int64) error {
	x := &index{dir: sc.options.SpillDir, recent: map[string]int64{}}
	defer x.remove()
	if err := sc.pass(ctx, tp, start, end, func(r troupe.Record) error {
		if r.Value == nil {
			r.Offset = closed
		}
		spilled, err := x.set(r.Key, r.Offset)
		if err != nil {
			return fmt.Errorf("keeping the index on disk; SpillDir says where: %w", err)
		}
		sc.counters.spilled.Add(int64(spilled))
		return nil
	}); err != nil {
		return err
	}
	if err := x.seal(); err != nil {
		return err
	}
	return sc.pass(ctx, tp, start, end, func(r troupe.Record) error {
		if r.Value == nil || !x.isOpen(r.Key, r.Offset) {
			return nil
		}
		return sc.visitRecord(r)
	})
}

func (sc *scanner) visitRecord(r troupe.Record) error {
	found := stored{at: r}
	found.Entry, found.err = envelope.Decode(r.Value)
	if found.err != nil {
		sc.counters.malformed.Add(1)
		return sc.visit(found)
	}
	picked, err := sc.matches(found.Entry, sc.keys)
	if err != nil {
		found.err = err
		return sc.visit(found)
	}
	if !picked {
		return nil
	}
	sc.Found++
	if err := sc.visit(found); err != nil || sc.Found != int64(sc.Limit) {
		return err
	}
	return errStopScan
}

// pass calls each for the records below end that have one of the filter's ids.
func (sc *scanner) pass(ctx context.Context, tp troupe.TopicPartition, start, end int64, each func(troupe.Record) error) error {
	if start >= end {
		return nil
	}
	before := sc.Done
	for r, err := range sc.client.Stream(ctx, tp, troupe.StreamOptions{ToEnd: true}) {
		if err != nil {
			return err
		}
		if r.Offset >= end {
			break
		}
		sc.Done = before + r.Offset + 1 - start
		scanned := sc.counters.scanned.Add(1)
		if scanned%progressEvery == 0 {
			sc.report()
		}
		if sc.IDs == nil || sc.ids[string(r.Key)] {
			if err := each(r); err != nil {
				return err
			}
		}
	}
	sc.Done = before + end - start
	return nil
}
