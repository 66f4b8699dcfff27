package control

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

const (
	// forgetAfter is how long a member that has gone quiet stays listed.
	forgetAfter = 10 * time.Minute
	// window bounds a first read, however far compaction is behind. It holds four minutes of a hundred members' reports.
	window = 5000
	// rereadAfter is how long a board may go unused, and still read on from where it was.
	rereadAfter = time.Minute
)

// Board keeps each member's latest report. It reads only when it is asked. The zero value is ready, for any goroutine.
type Board struct {
	// reading is held across an Update's requests. Nobody waits for it.
	reading sync.Mutex
	next    int64
	readAt  time.Time

	mu      sync.Mutex
	reports map[string]telemetry.Report
	err     error
}

// Update reads the reports that are new. While another call does so, it returns the outcome of the one before.
func (b *Board) Update(ctx context.Context, t Topic) error {
	if !b.reading.TryLock() {
		b.mu.Lock()
		defer b.mu.Unlock()
		return b.err
	}
	defer b.reading.Unlock()
	latest, afresh := map[string]kafka.Record{}, time.Since(b.readAt) > rereadAfter
	err := b.read(ctx, t, afresh, latest)

	b.mu.Lock()
	reports := maps.Clone(b.reports)
	b.mu.Unlock()
	if reports == nil || afresh && err == nil {
		reports = map[string]telemetry.Report{}
	}
	for key, record := range latest {
		delete(reports, key)
		if record.Value == nil {
			continue
		}
		report, unreadable := decode[telemetry.Report](&record)
		if unreadable != nil { // the member is listed all the same
			report = telemetry.Report{Name: "unreadable report at " + unreadable.Error(), At: record.Timestamp}
		}
		reports[key] = report
	}
	maps.DeleteFunc(reports, func(_ string, r telemetry.Report) bool { return r.Age() > forgetAfter })
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reports, b.err = reports, err
	return err
}

func (b *Board) read(ctx context.Context, t Topic, afresh bool, latest map[string]kafka.Record) (err error) {
	if afresh {
		start, end, err := t.Bounds(ctx, t.partition(Reports))
		if err != nil {
			return err
		}
		b.next = max(start, end-window)
	}
	b.next, err = t.readFrom(ctx, Reports, b.next, func(r *kafka.Record) {
		if bytes.HasPrefix(r.Key, []byte(reportPrefix)) {
			latest[string(r.Key)] = *r
		}
	})
	b.readAt = time.Now()
	if err != nil && ctx.Err() == nil {
		b.readAt = time.Time{} // the topic may have been replaced
	}
	return err
}

// Reports lists the members by name. Each of own replaces the stored report with its ID.
// A partition that has moved is only in the newest report that has it.
func (b *Board) Reports(own ...telemetry.Report) []telemetry.Report {
	b.mu.Lock()
	all := slices.Collect(maps.Values(b.reports))
	b.mu.Unlock()
	all = slices.DeleteFunc(all, func(r telemetry.Report) bool {
		return slices.ContainsFunc(own, func(o telemetry.Report) bool { return o.ID == r.ID })
	})
	slices.SortFunc(all, func(a, b telemetry.Report) int { return b.At.Compare(a.At) })
	all = slices.Concat(own, all)
	taken := map[kafka.TopicPartition]bool{}
	for i, r := range all {
		all[i].Partitions = slices.DeleteFunc(slices.Clone(r.Partitions), func(p telemetry.Partition) bool {
			moved := taken[p.TopicPartition]
			taken[p.TopicPartition] = true
			return moved
		})
	}
	slices.SortFunc(all, func(a, b telemetry.Report) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return all
}
