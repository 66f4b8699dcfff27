package deadletter

import "sync/atomic"

// Stats is what a Store has done since it was opened. Each number but Open only grows.
type Stats struct {
	// Scanned counts the records read from the topic, in both passes, and Spilled the ids written to disk.
	Scanned, Spilled int64
	// Malformed counts the records met that were not entries.
	Malformed int64
	// Replayed counts the replays that were acknowledged, and Resolved the tombstones, those of replays included.
	Replayed, Resolved int64
	// Open is the number of open entries that the latest whole, unfiltered listing found, or -1 before there is one.
	Open int64
}

type counters struct {
	scanned, spilled, malformed, replayed, resolved atomic.Int64
	open                                            atomic.Pointer[int64]
}

// Stats returns the counters, without any request.
func (s *Store) Stats() Stats {
	c := &s.counters
	stats := Stats{c.scanned.Load(), c.spilled.Load(), c.malformed.Load(), c.replayed.Load(), c.resolved.Load(), -1}
	if open := c.open.Load(); open != nil {
		stats.Open = *open
	}
	return stats
}
