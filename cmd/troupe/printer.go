package main

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe"
)

// separator stands between a line's key and its value.
type separator string

func (s *separator) String() string { return string(*s) }

func (*separator) Type() string { return "TEXT" }

func (s *separator) Set(text string) error {
	if text == "" {
		return errors.New("it cannot be empty")
	}
	*s = separator(strings.ReplaceAll(text, `\t`, "\t"))
	return nil
}

// printChunk is the capacity of a pipe. A write of that size seldom has to wait twice for the reader.
const printChunk = 64 << 10

// printer is the handler of `consume`. A record counts as handled only once the write that held it has succeeded.
type printer struct {
	output
	separator separator
	schemas   *schemas // nil without a registry
	// failed is the error that stopped it. It is not behind mu, which a stalled write holds.
	failed atomic.Pointer[error]

	mu     sync.Mutex
	buffer []byte
	left   int64 // of --count
}

var errStopping = errors.New("the command is stopping")

func (p *printer) print(ctx context.Context, b troupe.Batch) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.left == 0 || p.failure() != nil || ctx.Err() != nil {
		return p.stopAt(ctx, b.FirstOffset(), nil)
	}
	p.buffer = p.buffer[:0]
	unwritten := b.FirstOffset()
	for r := range b.All() {
		before := len(p.buffer)
		if err := p.format(ctx, &r); err != nil {
			if writeErr := p.write(p.buffer[:before]); writeErr != nil {
				return p.stopAt(ctx, unwritten, writeErr)
			}
			return p.stopAt(ctx, r.Offset, err)
		}
		if p.left--; len(p.buffer) < printChunk && p.left > 0 && r.Offset < b.LastOffset() {
			continue
		}
		if err := p.write(p.buffer); err != nil {
			return p.stopAt(ctx, unwritten, err)
		}
		p.buffer, unwritten = p.buffer[:0], r.Offset+1
		if p.left == 0 && r.Offset < b.LastOffset() {
			return p.stopAt(ctx, unwritten, nil)
		}
	}
	if p.left == 0 {
		troupe.ConsumerOf(ctx).Stop()
	}
	return nil
}

// stopAt leaves the batch unfinished from offset on, and stops the consumer. That is a clean stop and not a
// Terminal error, which would hide a failure of the last commit.
func (p *printer) stopAt(ctx context.Context, offset int64, err error) error {
	if ctx.Err() != nil {
		return ctx.Err() // only this partition has gone
	}
	if err != nil {
		p.failed.CompareAndSwap(nil, &err)
	}
	troupe.ConsumerOf(ctx).Stop()
	return troupe.FailedAt(offset, troupe.RetryAfter(time.Hour, errStopping))
}

func (p *printer) failure() error {
	if err := p.failed.Load(); err != nil {
		return *err
	}
	return nil
}

func (p *printer) format(ctx context.Context, r *troupe.Record) (err error) {
	var key, value json.RawMessage
	if p.schemas != nil {
		if key, value, err = p.schemas.decode(ctx, *r, p.json || p.separator != ""); err != nil {
			return err
		}
	}
	if p.json {
		line := encodeRecord(*r)
		line.DecodedKey, line.DecodedValue = key, value
		p.buffer, err = p.appendJSON(p.buffer, line)
		return err
	}
	if p.separator != "" {
		p.buffer = append(p.appendData(p.buffer, decodedOr(key, r.Key)), p.separator...)
	}
	p.buffer = append(p.appendData(p.buffer, decodedOr(value, r.Value)), '\n')
	return nil
}

func decodedOr(decoded, raw []byte) []byte {
	if decoded != nil {
		return decoded
	}
	return raw
}
