// Package output holds the messages that handlers emit, until they are acknowledged or committed, and bounds their memory.
package output

import (
	"iter"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// Output is the messages that one handler call has emitted, in order, each with
// the offset of the record that it came from. It has one owner at a time.
type Output struct {
	items   []item
	data    []byte // each item's key, value and headers
	targets []producer.Target
	// First and Last are the records that it stands for, once its call is over.
	First, Last int64
	// Trailing puts it after the output of the record at First. It is for output that is no record's own.
	Trailing bool
	// charged is the bytes of it that quota counts.
	quota   *Quota
	charged int
}

// item holds no pointer, so that the garbage collector need not scan what is staged.
type item struct {
	source, millis      int64
	key, value, headers int32 // lengths, with -1 for null
	target              int32
}

// unstamped is the millis of a message with no timestamp.
var unstamped = time.Time{}.UnixMilli()

// maxPooled is the largest output whose memory is used again.
const maxPooled = 4 << 20

var outputs = sync.Pool{New: func() any { return new(Output) }}

// New returns an empty output.
func New() *Output { return outputs.Get().(*Output) }

// Charge has a quota count the output until its Release. It returns o, or a copy in its place if o fills little of its memory.
func (o *Output) Charge(q *Quota) *Output {
	if cap(o.data) > 3*len(o.data)+64 || cap(o.items) > 3*len(o.items) {
		defer o.Release()
		o = &Output{items: slices.Clone(o.items), data: slices.Clone(o.data), targets: slices.Clone(o.targets)}
	}
	size := o.Size()
	q.Add(size - o.charged)
	o.quota, o.charged = q, size
	return o
}

// TakeCharge returns the bytes that the quota counts for o. The caller has to give them back.
func (o *Output) TakeCharge() (bytes int) {
	bytes, o.quota, o.charged = o.charged, nil, 0
	return bytes
}

// Abandon is Release for an output that something may still be reading.
func (o *Output) Abandon() {
	if q := o.quota; q != nil {
		q.Add(-o.TakeCharge())
	}
}

// Release gives the memory up. Nothing may read o, which may be nil, afterwards.
func (o *Output) Release() {
	if o == nil {
		return
	}
	o.Abandon()
	if o.Size() <= maxPooled {
		clear(o.targets)
		*o = Output{items: o.items[:0], data: o.data[:0], targets: o.targets[:0]}
		outputs.Put(o)
	}
}

// Add copies a message in.
func (o *Output) Add(source int64, to *producer.Target, m *kafka.Message) {
	if n := len(o.targets); n == 0 || o.targets[n-1] != *to {
		o.targets = append(o.targets, *to)
	}
	o.items = append(o.items, item{})
	it := &o.items[len(o.items)-1] // a literal would be built and then copied
	it.source, it.millis, it.target = source, m.Timestamp.UnixMilli(), int32(len(o.targets)-1)
	it.key, it.value, it.headers = o.put(m.Key), o.put(m.Value), o.put(wire.EncodedHeaders(m.Headers))
}

// Append copies another output's messages in, and returns about how many bytes they take.
func (o *Output) Append(other *Output) (bytes int) {
	for e := range other.All() {
		o.Add(e.Source, &e.To, &e.Message)
	}
	return len(other.data) + len(other.items)*int(unsafe.Sizeof(item{}))
}

func (o *Output) put(b []byte) int32 {
	if b == nil {
		return -1
	}
	if o.data == nil || cap(o.data)-len(o.data) < len(b) {
		o.data = slices.Grow(o.data, max(1, len(b), len(o.data))) // append would grow a large one by only a quarter
	}
	o.data = append(o.data, b...)
	return int32(len(b))
}

// Emitted is one message of an Output.
type Emitted struct {
	kafka.Message
	To     producer.Target
	Source int64
}

// All yields the messages through one variable. They share o's bytes.
func (o *Output) All() iter.Seq[*Emitted] {
	return func(yield func(*Emitted) bool) {
		var e Emitted
		at := 0
		take := func(n int32) []byte {
			if n < 0 {
				return nil
			}
			at += int(n)
			return o.data[at-int(n) : at : at]
		}
		for i := range o.items {
			it := &o.items[i]
			e.Key, e.Value, e.Headers = take(it.key), take(it.value), wire.HeadersOf(take(it.headers))
			e.To, e.Source, e.Timestamp = o.targets[it.target], it.source, time.Time{}
			if it.millis != unstamped {
				e.Timestamp = time.UnixMilli(it.millis)
			}
			if !yield(&e) {
				return
			}
		}
	}
}

// Len returns the number of messages.
func (o *Output) Len() int { return len(o.items) }

// Split returns the messages of the records below offset, and the rest. Either may be nil. It releases o.
func (o *Output) Split(offset int64) (before, rest *Output) {
	defer o.Release()
	for e := range o.All() {
		into := &rest
		if e.Source < offset {
			into = &before
		}
		if *into == nil {
			*into = New()
		}
		(*into).Add(e.Source, &e.To, &e.Message)
	}
	return before, rest
}

// Size returns the memory that o takes.
func (o *Output) Size() int {
	return int(unsafe.Sizeof(*o)) + cap(o.data) + cap(o.items)*int(unsafe.Sizeof(item{})) + cap(o.targets)*int(unsafe.Sizeof(producer.Target{}))
}
