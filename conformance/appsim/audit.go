//go:build unix

package main

import (
	"bytes"
	"encoding/binary"
)

// logAudit compares the input topic with what its producers sent and were told.
type logAudit struct {
	writers []*writer
	// seen is by writer and record number, and latest by writer and partition.
	seen   [][]bool
	latest [][partitions]uint32
	report producersReport
}

func newLogAudit(writers []*writer) *logAudit {
	a := &logAudit{writers: writers, latest: make([][partitions]uint32, len(writers))}
	for _, w := range writers {
		a.seen = append(a.seen, make([]bool, w.numbered))
	}
	return a
}

// add takes the next committed record of a partition.
func (a *logAudit) add(m message) {
	r := &a.report
	r.InLog++
	if len(m.key) != keyLength || int(m.key[0]) >= len(a.writers) {
		r.Corrupt++
		return
	}
	id, number := m.key[0], binary.BigEndian.Uint32(m.key[1:])
	switch want := record(id, number); {
	case int(number) >= len(a.seen[id]) || m.partition != want.partition || !bytes.Equal(m.value, want.value):
		r.Corrupt++
		return
	case a.seen[id][number]:
		r.Duplicates++
	case number < a.latest[id][m.partition]:
		r.OutOfOrder++
	}
	a.seen[id][number], a.latest[id][m.partition] = true, max(number, a.latest[id][m.partition])
}

func (a *logAudit) finish() producersReport {
	r := a.report
	for id, w := range a.writers {
		rest := a.seen[id]
		for _, burst := range w.sent {
			var found int64
			for _, seen := range rest[:burst.size] {
				if seen {
					found++
				}
			}
			rest = rest[burst.size:]
			switch missing := int64(burst.size) - found; {
			case burst.fate == aborted:
				r.Aborted++
				r.AbortedVisible += found
			case burst.fate == acknowledged:
				r.Lost += missing
				if w.transactional {
					r.Committed++
				}
			case w.transactional && found > 0 && missing > 0:
				r.Torn++
			}
		}
	}
	return r
}

// outputAudit compares the pipeline's committed output with its input.
type outputAudit struct {
	// state is by partition and offset of the input.
	state  [partitions][]outputState
	latest [partitions]uint64
	report pipelineReport
}

type outputState uint8

const (
	noInput outputState = iota
	awaited
	arrived
)

// expect takes the next committed input of a partition. All come before the first output.
func (a *outputAudit) expect(partition int32, offset int64) {
	state := a.state[partition]
	a.state[partition] = append(append(state, make([]outputState, offset-int64(len(state)))...), awaited)
	a.report.Missing++
}

func (a *outputAudit) add(partition int32, value []byte) {
	r, state := &a.report, a.state[partition]
	r.Outputs++
	if len(value) != len(outputFor(0)) {
		r.WithoutInput++
		return
	}
	switch offset := binary.BigEndian.Uint64(value); {
	case offset >= uint64(len(state)) || state[offset] == noInput:
		r.WithoutInput++
	case state[offset] == arrived:
		r.Duplicates++
	default:
		if offset < a.latest[partition] {
			r.OutOfOrder++
		}
		state[offset], a.latest[partition] = arrived, max(offset, a.latest[partition])
		r.Missing--
	}
}
