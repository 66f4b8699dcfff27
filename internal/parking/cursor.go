package parking

import (
	"errors"

	"github.com/troupe-go/troupe/internal/source"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// farAhead is how many offsets are worth reading past, to save a seek.
const farAhead = 2000

// cursor reads a log record by record, at offsets that mostly rise.
type cursor struct {
	log *source.Log
	// at is the offset that the next record lies at or past.
	at      int64
	run     source.Run
	records wire.Cursor
}

// read finds the first record at or past an offset, which is valid until the next call. If there is none yet, the
// log's wake function is called when there may be.
func (c *cursor) read(offset int64, r *kafka.Record) (ok bool, err error) {
	if offset < c.at || offset > max(c.at, c.run.Next.Offset)+farAhead {
		c.release()
		c.at = offset
	}
	for {
		for c.holding() && c.records.Next(r) {
			c.at = r.Offset + 1
			if r.Offset >= offset {
				return true, nil
			}
		}
		if c.holding() {
			c.at = c.run.Next.Offset
			c.release()
		}
		c.run, ok, err = c.log.Next(kafka.At(c.at))
		if errors.Is(err, kafka.OffsetOutOfRange) && c.at < offset {
			c.at = offset // the log may now start among the offsets that were only to be read past
			continue
		}
		if !ok {
			return false, err
		}
		c.records = wire.NewCursor(c.run.Batch)
	}
}

func (c *cursor) holding() bool { return c.run.Memory != nil }

func (c *cursor) release() {
	c.run.Memory.Release()
	c.run, c.records = source.Run{}, wire.Cursor{}
}
