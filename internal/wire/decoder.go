package wire

import (
	"errors"
	"fmt"

	"github.com/troupe-go/troupe/kafka"
)

var (
	// ErrLimit says that a record batch would decompress to more than the caller allows.
	ErrLimit = errors.New("a record batch decompresses past the limit")
	// ErrOldFormat says that the log holds messages from before record batches.
	ErrOldFormat = errors.New("messages in the format of Kafka before 0.11 (magic 0 or 1) cannot be read: " +
		"seek past them, or copy them to a new topic")
)

// CorruptError says that a record batch cannot be trusted. None of it was delivered.
type CorruptError struct {
	// Offset is where reading stopped: everything before it was delivered.
	Offset int64
	Reason string
}

// Error names the offset and the reason, and nothing of the records' content.
func (e *CorruptError) Error() string {
	return fmt.Sprintf("corrupt record batch at offset %d: %s", e.Offset, e.Reason)
}

// DecodeOptions says how to decode a chunk.
type DecodeOptions struct {
	// ReadCommitted drops the records of aborted transactions.
	ReadCommitted bool
	// Reuse makes a run's records valid only until Run.Release.
	Reuse bool
	// MaxStored, unless zero, makes a record batch that is stored in more bytes an ErrLimit.
	MaxStored int
}

// Decoder turns a chunk into runs of records. It holds no pooled state between calls.
type Decoder struct {
	tp        kafka.TopicPartition
	chunk     Chunk
	reuse     bool
	maxStored int
	at        int   // of the next batch in the chunk
	floor     int64 // follows the batch before it
	next      kafka.Position
	aborts    aborts

	// expansion is how much the last run grew in decompressing. It is 0 when
	// that is unknown, and for good once the chunk has proved erratic.
	expansion float64
	erratic   bool
}

// NewDecoder returns a decoder for the chunk's records at or past from. A
// handler that writes into its records may alter the chunk, so decode it once.
func NewDecoder(tp kafka.TopicPartition, c Chunk, from int64, opts DecodeOptions) *Decoder {
	d := &Decoder{tp: tp, chunk: c, reuse: opts.Reuse, maxStored: opts.MaxStored, next: kafka.At(from)}
	if opts.ReadCommitted {
		d.aborts.ahead = c.aborted
	}
	return d
}

// Done reports whether nothing is left but, perhaps, a cut-off batch.
func (d *Decoder) Done() bool {
	batch, flawed := d.peek()
	return batch == nil && flawed == ""
}

// peek returns the next whole batch, if there is one.
func (d *Decoder) peek() ([]byte, flaw) {
	rest := d.chunk.data[d.at:]
	size, flawed := peekBatch(rest, d.floor)
	if size == 0 || size > len(rest) {
		return nil, flawed
	}
	return rest[:size], ""
}

// Next decodes the next record batches of one leader epoch: at least one, and
// then more until it has about target bytes of records.
//
// Each is checked in full before any of it is visible, and good ones are
// returned before the error of a bad one: a *CorruptError, ErrOldFormat, or
// ErrLimit when it would decompress to more than limit bytes. An error leaves
// the decoder where it was, so ErrLimit can be answered with a higher limit.
func (d *Decoder) Next(target, limit int) (Run, error) {
	a := assembly{target: target, limit: limit, reuse: d.reuse, chunk: &d.chunk, forecast: d.forecast(target, limit)}
	a.batch.topic, a.batch.partition = d.tp.Topic, d.tp.Partition
	from := d.next.Offset
	for a.batch.count == 0 || a.batch.Bytes() < target {
		moved := d.next.Offset > from
		batch, flawed := d.peek()
		if flawed != "" && !moved {
			return Run{}, d.failure(flawed)
		}
		if batch == nil || moved && (*header)(batch).leaderEpoch() != d.next.LeaderEpoch {
			break
		}
		if err := d.take(&a, batch); err != nil {
			if moved {
				break // the next call meets the same batch first
			}
			a.pooled.release()
			return Run{}, err
		}
	}
	run := a.finish(d.next)
	d.expansion, d.erratic = 0, d.erratic || a.missed
	if run.Owned > 0 && !d.reuse && !d.erratic {
		d.expansion = float64(len(run.Batch.data)) / float64(a.stored)
	}
	return run, nil
}

// forecast returns a size that the next run should just fit, or 0. Decompressing
// straight into the run's own memory hides the cache misses of writing there
// behind the codec's work, which a copy from scratch cannot.
func (d *Decoder) forecast(target, limit int) int {
	if d.expansion == 0 {
		return 0
	}
	var size float64
	for rest := d.chunk.data[d.at:]; size == 0 || size < float64(target); {
		stored, _ := peekBatch(rest, d.floor)
		if stored == 0 || stored > len(rest) {
			break
		}
		size, rest = size+float64(stored)*d.expansion, rest[stored:]
	}
	const margin = 1 + 1.0/16
	size *= margin
	if size < minForecast || size > float64(min(limit, maxPooled)) {
		return 0
	}
	return int(size)
}

// take adds the next batch to a run and moves past it, or does neither.
func (d *Decoder) take(a *assembly, batch []byte) error {
	h := (*header)(batch)
	if a.cannotTake(h, d.at) && !h.is(flagControl) && !d.aborts.covers(h) {
		return errRunFull
	}
	// Even a batch that is passed over is checked: its header decides what is skipped.
	if checksum(batch) != h.int32(atCRC) {
		return d.failure("wrong CRC")
	}
	next := h.nextOffset()
	switch {
	case h.is(flagControl):
		if flawed := d.aborts.mark(batch); flawed != "" {
			return d.failure(flawed)
		}
		a.passOver(d.at, len(batch))
	case d.aborts.covers(h) || next <= d.next.Offset:
	case len(batch) == headerSize && h.count() == 0:
		a.passOver(d.at, len(batch))
	default:
		if err := d.decode(a, batch); err != nil {
			return err
		}
	}
	d.at += len(batch)
	d.floor = next
	if next > d.next.Offset {
		d.next = kafka.Position{Offset: next, LeaderEpoch: h.leaderEpoch()}
	}
	return nil
}

func (d *Decoder) decode(a *assembly, batch []byte) error {
	if d.maxStored > 0 && len(batch) > d.maxStored {
		return ErrLimit
	}
	plain, err := a.stage(batch)
	if errors.Is(err, ErrLimit) || errors.Is(err, errRunFull) {
		return err
	}
	if err != nil {
		return d.failure(flaw(err.Error()))
	}
	found, flawed := validate((*header)(plain), plain[headerSize:], d.next.Offset)
	if flawed != "" {
		return d.failure(flawed)
	}
	a.accept(d.at, len(batch), len(plain), found)
	return nil
}

func (d *Decoder) failure(f flaw) error {
	if f == flawOldFormat {
		return fmt.Errorf("offset %d: %w", d.next.Offset, ErrOldFormat)
	}
	return &CorruptError{Offset: d.next.Offset, Reason: string(f)}
}
