package core

import (
	"bytes"
	"slices"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// Task is one handler call's worth of unfinished work: a record, or a batch. From its Call effect until the call's
// result, the goroutine that makes the call may read the exported fields. The core reuses a finished task.
type Task struct {
	// Payload is nil while the records are dropped to save memory. They are read again when the task's turn comes.
	*Payload
	First, Last int64
	// Count is the number of records.
	Count int32
	// Retries counts their earlier failures.
	Retries int32
	// Alone is set if no ack was outstanding when the call was allowed.
	Alone bool
	// Released is set if the task is part of a batch that an operator has released.
	Released bool
	// Counted is set if its first record has failed before, as in its History.
	Counted bool
	// Watch is the watchdog's, and is cleared for each call.
	Watch Watch

	state taskState
	// hasHistory is false if the task is known to have none, which saves looking.
	hasHistory bool
	// held is set while it waits for another attempt with none left.
	held bool
	// gone is set if its records were dropped, and are no longer in the log.
	gone bool
	// follows is set if it is the record right after an unfinished one of its key. The two are one hole in the map.
	follows bool
	// redelivered counts a share group's earlier deliveries, which Retries includes.
	redelivered int32
	// index counts the records that were read before its first.
	index int
	// due is the earliest time of its next call, on the core's clock.
	due time.Duration
	// offsets lists the records of a dropped batch that has other tasks' records in between.
	offsets []int64

	prev, next *Task // in the window
	key        keyLinks
}

// Watch is how long a call, or its ack, has been seen outstanding.
type Watch struct {
	// Since is when it was first seen, on the watchdog's clock, or zero.
	Since time.Duration
	// Began is where a callback, or a call whose ack is outstanding, keeps its start.
	Began *atomic.Int64
	// Reports counts the times that it was reported as slow.
	Reports int32
	// Exempt is set for an ack whose holder applies the timeouts itself.
	Exempt bool
}

type taskState uint8

const (
	// pending tasks are with the scheduler.
	pending taskState = iota
	// calling tasks are in a call, or queued for one.
	calling
	awaitingAck
	writingOutput
	settingAside
	// undecided tasks are between two states, within one step, or stay so after a terminal failure.
	undecided
	taskStates
)

// Payload is a task's records: Batch, or Record if that is empty.
type Payload struct {
	Record kafka.Record
	Batch  wire.Batch
	buffer *buffer
}

// FirstRecord returns the task's only record, or the first of its batch.
func (p *Payload) FirstRecord() kafka.Record {
	if p.Batch.Len() > 0 {
		return wire.First(p.Batch)
	}
	return p.Record
}

// forget lets go of the records' memory. It writes no more pointers than it must, since each may cost a write barrier.
func (p *Payload) forget() {
	p.Record.Key, p.Record.Value, p.Record.Headers, p.buffer = nil, nil, kafka.Headers{}, nil
	if p.Batch.Len() > 0 {
		p.Batch = wire.Batch{}
	}
}

func (p *Payload) size() int {
	return p.Batch.Bytes() + len(p.Record.Key) + len(p.Record.Value) + len(wire.EncodedHeaders(p.Record.Headers))
}

// copyOut gives the records memory of their own.
func (p *Payload) copyOut() {
	r := &p.Record
	p.Batch = wire.Clone(p.Batch)
	r.Key, r.Value = slices.Clip(bytes.Clone(r.Key)), slices.Clip(bytes.Clone(r.Value))
	r.Headers = wire.HeadersOf(bytes.Clone(wire.EncodedHeaders(r.Headers)))
}

func (t *Task) setBatch(b wire.Batch) {
	t.Batch, t.First, t.Last, t.Count = b, b.FirstOffset(), b.LastOffset(), int32(b.Len()) // a batch is below 2 GiB
}

// KeyHash returns what stands for the key of a single record, if calls are ordered by key.
func (t *Task) KeyHash() (hash uint64, known bool) {
	return t.key.hash, t.key.hash != 0 && t.Batch.Len() == 0
}

// noteRecord takes the offsets from the task's Record.
func (t *Task) noteRecord() { t.First, t.Last, t.Count = t.Record.Offset, t.Record.Offset, 1 }

// RecordTask returns a task for a record at which streaming ended. It goes into the Streamed event.
func RecordTask(r *kafka.Record) *Task {
	t := &Task{Payload: &Payload{Record: *r}}
	t.noteRecord()
	return t
}
