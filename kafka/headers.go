package kafka

import (
	"encoding/binary"
	"iter"
	"math/bits"

	"github.com/troupe-go/troupe/internal/rawheaders"
)

// Header is one header of a record. A nil Value is Kafka's null.
type Header struct {
	Key   string
	Value []byte
}

// Headers is a record's headers, in order. A key may repeat. The zero value
// holds none, and no method changes its receiver. They are parsed only when they are read.
type Headers rawheaders.Section

// NewHeaders returns a copy of the given headers.
func NewHeaders(headers ...Header) Headers { return Headers{}.With(headers...) }

// Len returns the number of headers.
func (h Headers) Len() int {
	n, _ := h.count()
	return n
}

// Get returns the value of the last header with this key, and whether there is one.
func (h Headers) Get(key string) (value []byte, ok bool) {
	b := h.encoded()
	for _, at := h.count(); at < len(b); {
		var k, v []byte
		k, at = field(b, at)
		v, at = field(b, at)
		if string(k) == key {
			value, ok = v, true
		}
	}
	return value, ok
}

// All yields each key and value, in order.
func (h Headers) All() iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for _, at := h.count(); at < len(h.encoded()); {
			var k, v []byte
			k, at = field(h.encoded(), at)
			v, at = field(h.encoded(), at)
			if !yield(string(k), v) {
				return
			}
		}
	}
}

// With returns a copy that has more headers at its end.
func (h Headers) With(more ...Header) Headers {
	n, at := h.count()
	if n+len(more) == 0 {
		return Headers{}
	}
	size := varintSize(n+len(more)) + len(h.encoded()) - at
	for i := range more {
		key, value := len(more[i].Key), len(more[i].Value)
		size += varintSize(key) + key + varintSize(value) + value
	}
	b := binary.AppendVarint(make([]byte, 0, size), int64(n+len(more)))
	b = append(b, h.encoded()[at:]...)
	for i := range more {
		m := &more[i]
		b = append(binary.AppendVarint(b, int64(len(m.Key))), m.Key...)
		length := int64(len(m.Value))
		if m.Value == nil {
			length = -1
		}
		b = append(binary.AppendVarint(b, length), m.Value...)
	}
	return Headers(rawheaders.Wrap(b[:len(b):len(b)]))
}

// varintSize is the room for a length, which is also enough for the -1 that stands in for a 0.
func varintSize(n int) int { return bits.Len(uint(n))/7 + 1 }

// Without returns a copy that has no header with this key.
func (h Headers) Without(key string) Headers {
	kept := make([]Header, 0, h.Len())
	for k, v := range h.All() {
		if k != key {
			kept = append(kept, Header{k, v})
		}
	}
	return NewHeaders(kept...)
}

func (h Headers) encoded() []byte { return rawheaders.Section(h).Bytes() }

// count returns the number of headers, and where the first one starts.
func (h Headers) count() (n, at int) {
	zigzag, at := binary.Uvarint(h.encoded())
	return int(zigzag >> 1), at
}

// field returns the length-prefixed bytes at b[at], and where they end.
func field(b []byte, at int) ([]byte, int) {
	var zigzag uint
	for shift := 0; ; shift += 7 {
		c := b[at]
		at++
		zigzag |= uint(c&0x7f) << (shift & 63)
		if c < 0x80 {
			break
		}
	}
	if zigzag&1 != 0 {
		return nil, at
	}
	end := at + int(zigzag>>1)
	return b[at:end:end], end
}
