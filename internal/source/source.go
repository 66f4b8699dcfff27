// Package source turns the chunks that fetchers bring into runs of records, within the memory budget.
package source

import (
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// Source yields a partition's records. One goroutine at a time calls it and releases its runs, and it never blocks.
type Source interface {
	// Next returns the run that begins at from, or reports that there is none yet. Then either Due says when to ask
	// again, or the source's wake function will. After an error, the next call starts afresh.
	Next(from kafka.Position) (run Run, ok bool, err error)
	// Due returns the time before which the next record may not be handled, or zero.
	Due() time.Time
	// Holding reports whether the source has anything in memory, and Starved whether it waits for more of that.
	Holding() bool
	Starved() bool
	// Rest says that Next will not be called soon, so that no memory need be set aside for it.
	Rest()
	// Drop stops fetching, and frees all that no run uses.
	Drop()
}

// Run is all the records that a log has from offset From up to Next. There may be none.
type Run struct {
	Batch  wire.Batch
	From   int64
	Next   kafka.Position
	Memory *Memory
	// Redelivered counts a share group's earlier deliveries of the records. Spent says that they may have no more.
	Redelivered int
	Spent       bool
}

// Memory keeps a buffer charged to the budget until its last user has released it.
type Memory struct {
	users int
	lease actors.Lease
	run   wire.Run
	// chunk is set if the records point into the chunk that they were fetched in.
	chunk *Memory
}

func (m *Memory) hold() *Memory {
	m.users++
	return m
}

// Release ends one use. It does nothing to nil.
func (m *Memory) Release() {
	if m == nil {
		return
	}
	m.users--
	if m.users == 0 {
		m.run.Release()
		m.lease.Release()
		m.chunk.Release()
		*m = Memory{}
	}
}
