package wire

import "encoding/binary"

// Draft is a Builder in pooled memory. The zero value is empty; call Reserve before each Append.
type Draft struct {
	Builder
	raw, packed *buffer
}

// Reserve makes room for n more bytes.
func (d *Draft) Reserve(n int) {
	if cap(d.buf)-len(d.buf) < n {
		d.grow(n)
	}
}

func (d *Draft) grow(n int) {
	used := max(len(d.buf), headerSize)
	old := d.raw
	var buf []byte
	d.raw, buf = pooled(max(used+n, 2*used))
	copy(buf, d.buf)
	d.buf = buf[:used]
	old.release()
}

func pooled(n int) (*buffer, []byte) {
	if n > maxPooled {
		return nil, uncleared(n)
	}
	b := takeBuffer(n)
	return b, b.bytes
}

// Pack is Seal, into memory that lasts until Release.
func (d *Draft) Pack(codec Codec) []byte {
	var dst []byte
	if codec != None {
		const slack = 64 // what a codec's framing may add
		d.packed, dst = pooled(d.Size() + slack)
	}
	return d.Seal(codec, dst)
}

// Release gives the memory back. Nothing may read the batch afterwards.
func (d *Draft) Release() {
	d.raw.release()
	d.packed.release()
	*d = Draft{}
}

// Halve copies the first half of the records into one draft, and the rest into another.
func (d *Draft) Halve() (halves [2]Draft) {
	for i, at := 0, headerSize; i < d.count; i++ {
		length, start := uvarint(d.buf, at)
		timestamp, offsetAt := uvarint(d.buf, start+1)
		_, contentAt := uvarint(d.buf, offsetAt)
		at = start + int(length>>1)

		h := &halves[min(i/(d.count/2), 1)]
		time, offset := d.baseTime+unzigzag(timestamp), uint64(h.count)<<1
		if h.count == 0 {
			h.baseTime, h.maxTime = d.baseTime, time
		}
		size := offsetAt - start + uvarintSize(offset) + at - contentAt
		h.Reserve(binary.MaxVarintLen32 + size)
		h.buf = append(binary.AppendUvarint(h.buf, uint64(size)<<1), d.buf[start:offsetAt]...)
		h.buf = append(binary.AppendUvarint(h.buf, offset), d.buf[contentAt:at]...)
		h.maxTime = max(h.maxTime, time)
		h.count++
	}
	return halves
}
