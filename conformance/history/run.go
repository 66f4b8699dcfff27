package history

import (
	"hash/crc32"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Digest condenses a record's content: its key, its value, and whatever else the run wants compared, such as headers.
// A null field differs from an empty one.
func Digest(fields ...[]byte) uint32 {
	var digest uint32
	for _, field := range fields {
		digest = fold(digest, crc32.Checksum(field, castagnoli))
		if field != nil {
			digest = fold(digest, uint32(len(field))+1)
		}
	}
	return digest
}

// fold depends on the order of its values. The multiplier is odd, so a change to any one of them changes the result.
func fold(sum, value uint32) uint32 { return (sum+1)*16777619 + value }

// Run stands for all the visible records of one partition from offset First to offset Last. Markers and aborted
// records may lie between them, but a record of another producer or another call may not: start a new Run after one.
// The zero value is empty.
type Run struct {
	First int64  `json:"first,omitempty"`
	Last  int64  `json:"last,omitempty"`
	Count int64  `json:"count,omitempty"`
	Sum   uint32 `json:"sum,omitempty"`
}

// Add extends the run by a record, given its Digest.
func (r *Run) Add(offset int64, digest uint32) {
	if r.Count == 0 {
		r.First = offset
	}
	r.Last, r.Count, r.Sum = offset, r.Count+1, fold(fold(r.Sum, uint32(offset)), digest)
}

// Adjoins reports whether a record can be added without passing over any offset.
func (r Run) Adjoins(offset int64) bool { return r.Count == 0 || offset == r.Last+1 }
