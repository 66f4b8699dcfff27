//go:build unix

package main

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/conformance/history"
)

const (
	partitions = 6
	// burstInterval is the least time between two bursts of a producer. One that has fallen behind sends larger ones.
	burstInterval = 200 * time.Millisecond
	maxBurst      = 200_000
	// abortEvery is how often a transaction is aborted on purpose, after its records have been written.
	abortEvery = 8
	// burstsInFlight lets an idempotent producer have several requests out when a fault strikes.
	burstsInFlight = 32
	keyLength      = 5
)

type writerKind struct {
	name          string
	codec         troupe.Compression
	transactional bool
}

var writerKinds = []writerKind{
	{"idempotent-gzip", troupe.Gzip, false},
	{"idempotent-lz4", troupe.LZ4, false},
	{"transactional-zstd", troupe.Zstd, true},
	{"transactional-snappy", troupe.Snappy, true},
}

// fate is what a producer was told of a burst.
type fate uint8

const (
	unknown fate = iota
	acknowledged
	aborted
)

// sentBurst is a number of records, and their fate.
type sentBurst struct {
	size int
	fate fate
}

// writer is one producer of the input. It numbers its records from 0, and sends them in bursts.
type writer struct {
	writerKind
	id byte
	// share is how many records it is to have acknowledged, and numbered how many it has made.
	share, numbered int
	sent            []sentBurst
	// ends has the offset after the last acknowledged record of each partition.
	ends [partitions]int64
}

func newWriters(records int) (writers []*writer) {
	for i, kind := range writerKinds {
		writers = append(writers, &writer{writerKind: kind, id: byte(i), share: (records + i) / len(writerKinds)})
	}
	return writers
}

// record returns a writer's record of that number, whose key says which it is.
func record(writer byte, number uint32) message {
	data := binary.BigEndian.AppendUint32(append(make([]byte, 0, keyLength+8), writer), number)
	data = binary.BigEndian.AppendUint64(data, uint64(number/64+1)*0x9e3779b97f4a7c15+uint64(writer))
	return message{int32(number % partitions), data[:keyLength:keyLength], data[keyLength:]}
}

// outputFor is the pipeline's output for an input, which goes to the partition of the same number.
func outputFor(offset int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(offset)) }

// nextBurst waits until more than done of the writer's records are due, and makes them. It returns none once ctx has ended.
func (s *simulation) nextBurst(ctx context.Context, w *writer, done int) (burst []message) {
	for len(burst) == 0 && pause(ctx, burstInterval) {
		due := int(min(s.progress(), 1) * float64(w.share))
		for range min(due-done, maxBurst) {
			burst = append(burst, record(w.id, uint32(w.numbered)))
			w.numbered++
		}
	}
	return burst
}

func (s *simulation) openProducer(ctx context.Context, w *writer) (p producer, err error) {
	id := ""
	if w.transactional {
		id = s.own(w.name)
	}
	err = persist(ctx, "connecting "+w.name, func() error {
		p, err = clients[s.client].producer(ctx, s.accessOf(w.name), s.input, w.codec, id)
		return err
	})
	return p, err
}

func (s *simulation) writeIdempotently(ctx context.Context, w *writer) error {
	p, err := s.openProducer(ctx, w)
	if err != nil {
		return err
	}
	defer p.close()
	inFlight := make(chan func(), burstsInFlight)
	var collecting sync.WaitGroup
	defer collecting.Wait()
	defer close(inFlight)
	collecting.Go(func() {
		for collect := range inFlight {
			collect()
		}
	})
	for w.numbered < w.share && ctx.Err() == nil {
		burst := s.nextBurst(ctx, w, w.numbered)
		wait := p.send(ctx, burst)
		inFlight <- func() {
			offsets, err := wait()
			s.settle(w, burst, offsets, err)
		}
	}
	return nil
}

func (s *simulation) writeTransactions(ctx context.Context, w *writer) error {
	for done := 0; done < w.share && ctx.Err() == nil; {
		p, err := s.openProducer(ctx, w)
		if err != nil {
			return err
		}
		for done < w.share && ctx.Err() == nil && (err == nil || errors.Is(err, errAborted)) {
			burst := s.nextBurst(ctx, w, done)
			var offsets []int64
			if offsets, err = p.transact(ctx, burst, len(w.sent)%abortEvery != 1); err == nil {
				done += len(burst)
			} else {
				offsets = nil
			}
			s.settle(w, burst, offsets, err)
		}
		p.close()
	}
	return nil
}

// settle notes the outcome of a writer's next burst.
func (s *simulation) settle(w *writer, burst []message, offsets []int64, err error) {
	outcome := acknowledged
	switch {
	case err == errAborted: //nolint:errorlint // one that wraps it was not asked for
		outcome = aborted
	case errors.Is(err, errAborted):
		outcome = aborted
		s.tally.mishap(transactionFailed, w.name, err)
	case err != nil:
		outcome = unknown
		s.tally.mishap(outcomeUnknown, w.name, err)
	}
	w.sent = append(w.sent, sentBurst{len(burst), outcome})

	var runs [partitions]history.Run
	flush := func(partition int32) {
		if run := runs[partition]; run.Count > 0 {
			s.produced.write(history.Event{Kind: history.Produced, Member: w.name, Topic: s.input, Partition: partition, Run: run})
			s.acknowledged.Add(run.Count)
			w.ends[partition], runs[partition] = max(w.ends[partition], run.Last+1), history.Run{}
		}
	}
	for i, offset := range offsets {
		if m := burst[i]; offset >= 0 {
			if !runs[m.partition].Adjoins(offset) {
				flush(m.partition)
			}
			runs[m.partition].Add(offset, history.Digest(m.key, m.value))
		}
	}
	for partition := range int32(partitions) {
		flush(partition)
	}
}
