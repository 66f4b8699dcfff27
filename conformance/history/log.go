package history

import (
	"cmp"
	"iter"
	"math"
)

// Log is the topics as they stand after a run, read with read_committed by a client other than the one under test.
// The zero value is empty.
type Log struct {
	// ByKey says that handlers keep order within each key only. Set it before the first Add.
	ByKey bool

	partitions map[partitionID]*partitionLog
}

type partitionID struct {
	topic     string
	partition int32
}

func (a partitionID) compare(b partitionID) int {
	return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.partition, b.partition))
}

type partitionLog struct {
	entries []entry // by offset
	// latest is the offset of the last record of each key, or of the partition if keys do not matter.
	latest map[string]int64
	// keys has a number for each offset's key, under ByKey.
	keys []uint32
	// lateOutputs has the offsets whose ordered output was overtaken.
	lateOutputs []int64
}

type entry struct {
	digest uint32
	// back is the distance to the record that must be handled before this one, and zero if there is none.
	back                        uint32
	visible, produced, finished bool
	// passed says that a seek went past the record before it was committed.
	passed bool
	parked bool
	// overtaken says that a later record of its key has ordered output.
	overtaken bool
	outputs   uint8
}

// Add notes a visible record. Those of one partition must come in order.
func (l *Log) Add(topic string, partition int32, offset int64, key []byte, digest uint32) {
	p := l.partition(partitionID{topic, partition})
	e := grow(&p.entries, offset)
	e.visible, e.digest = true, digest
	if !l.ByKey {
		key = nil
	}
	before, known := p.latest[string(key)]
	if known {
		e.back = uint32(offset - before)
	}
	if l.ByKey {
		number := uint32(len(p.latest))
		if known {
			number = p.keys[before]
		}
		*grow(&p.keys, offset) = number
	}
	p.latest[string(key)] = offset
}

// AddParked notes that a parked topic has, or had, a committed entry for a record.
func (l *Log) AddParked(topic string, partition int32, offset int64) {
	grow(&l.partition(partitionID{topic, partition}).entries, offset).parked = true
}

// AddOrderedOutput is AddOutput, for output that must keep the order of each key. Call it in the output's own order,
// after the last Add.
func (l *Log) AddOrderedOutput(topic string, partition int32, offset int64) {
	l.AddOutput(topic, partition, offset)
	p := l.partition(partitionID{topic, partition})
	if p.entries[offset].overtaken {
		p.lateOutputs = append(p.lateOutputs, offset)
	}
	for before := p.before(offset); before >= 0 && !p.entries[before].overtaken; before = p.before(before) {
		p.entries[before].overtaken = true
	}
}

// before returns the offset of the record that must be handled before this one, or -1.
func (p *partitionLog) before(offset int64) int64 {
	if back := p.entries[offset].back; back > 0 {
		return offset - int64(back)
	}
	return -1
}

// AddOutput notes one committed output of a pipeline, or a dead letter, by the input that it was made from.
func (l *Log) AddOutput(topic string, partition int32, offset int64) {
	if e := grow(&l.partition(partitionID{topic, partition}).entries, offset); e.outputs < math.MaxUint8 {
		e.outputs++
	}
}

func (l *Log) partition(id partitionID) *partitionLog {
	if l.partitions == nil {
		l.partitions = map[partitionID]*partitionLog{}
	}
	if l.partitions[id] == nil {
		l.partitions[id] = &partitionLog{latest: map[string]int64{}}
	}
	return l.partitions[id]
}

// within yields the visible records from first to last.
func (p *partitionLog) within(first, last int64) iter.Seq2[int64, *entry] {
	return func(yield func(int64, *entry) bool) {
		for offset := max(first, 0); offset <= min(last, int64(len(p.entries))-1); offset++ {
			if e := &p.entries[offset]; e.visible && !yield(offset, e) {
				return
			}
		}
	}
}

// run returns what the log holds from first to last.
func (p *partitionLog) run(first, last int64) (r Run) {
	for offset, e := range p.within(first, last) {
		r.Add(offset, e.digest)
	}
	return r
}

// grow returns an element of a slice, which it first extends to hold that index.
func grow[T any](s *[]T, index int64) *T {
	if missing := index + 1 - int64(len(*s)); missing > 0 {
		*s = append(*s, make([]T, missing)...)
	}
	return &(*s)[index]
}
