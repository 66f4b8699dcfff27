// Package offsetmap says which records past a partition's position are finished, in a form that fits in a commit's
// metadata. docs/formats.md specifies the text.
package offsetmap

import (
	"cmp"
	"slices"
)

// Range is the offsets from From up to, but not including, To.
type Range struct{ From, To int64 }

// Epoch says that the records from an offset on, up to the next Epoch, were written in a leader epoch.
type Epoch struct {
	From        int64
	LeaderEpoch int32
}

// Map is finished offsets. An offset counts only for a record of the leader epoch that Epochs has for it: after a
// truncation, another record may have that offset. Nobody changes a Map once it is made.
type Map struct {
	// Ranges are in order, and no two touch.
	Ranges []Range
	// Epochs are in order. The first begins at or before the position.
	Epochs []Epoch
}

// Merge sorts ranges, joins those that touch, and drops what lies below an offset. It reuses the slice.
func Merge(ranges []Range, below int64) []Range {
	ranges = slices.DeleteFunc(ranges, func(r Range) bool { return r.To <= below })
	slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a.From, b.From) })
	merged := ranges[:0]
	for _, r := range ranges {
		merged = Append(merged, Range{max(r.From, below), r.To})
	}
	return merged
}

// Append adds a range to a list, and joins it to the last one if they touch.
func Append(ranges []Range, r Range) []Range {
	if n := len(ranges); n > 0 && r.From <= ranges[n-1].To && ranges[n-1].From <= r.To {
		last := &ranges[n-1]
		last.From, last.To = min(last.From, r.From), max(last.To, r.To)
		return ranges
	}
	return append(ranges, r)
}

// Count returns how many offsets the ranges have. They must not overlap.
func Count(ranges []Range) (offsets int64) {
	for _, r := range ranges {
		offsets += r.To - r.From
	}
	return offsets
}

// Within returns the epochs of the offsets in r. The first of them may begin earlier.
func Within(epochs []Epoch, r Range) []Epoch {
	for len(epochs) > 1 && epochs[1].From <= r.From {
		epochs = epochs[1:]
	}
	for len(epochs) > 1 && epochs[len(epochs)-1].From >= r.To {
		epochs = epochs[:len(epochs)-1]
	}
	return epochs
}
