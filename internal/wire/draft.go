package wire

import "encoding/binary"

// Draft is a Builder in pooled memory. The zero value is empty; call Reserve before each Append.
type Draft struct {
	Builder
	memory    *buffer
	plainSize int
}

// Reserve makes room for n more bytes.
func (d *Draft) Reserve(n int) {
	if cap(d.buf)-len(d.buf) < n {
		d.grow(n)
	}
}

func (d *Draft) grow(n int) {
	used := max(len(d.buf), headerSize)
	old := d.memory
	var buf []byte
	d.memory, buf = pooled(max(used+n, 2*used))
	copy(buf, d.buf)
	d.buf = buf[:used]
	old.release()
}

func pooled(n int) (*buffer, []byte) {
	if n > maxPooled {
		return nil, make([]byte, n)
	}
	b := takeBuffer(n)
	return b, b.bytes
}

// Pack finishes the batch, which still needs its Stamp, in memory that lasts until
// Release. Only the compressed form is kept, so the rest is reused while it is in the cache.
func (d *Draft) Pack(codec Codec) []byte {
	d.plainSize = d.Size()
	if codec == None {
		return d.unstamped(None, nil)
	}
	const slack = 64 // what a codec's framing may add
	scratch, dst := pooled(d.Size() + slack)
	defer scratch.release()
	batch := d.unstamped(codec, dst)
	if Compressed(batch) {
		d.memory.release()
		d.memory, d.buf = pooled(len(batch))
		d.buf = d.buf[:copy(d.buf, batch)]
	}
	return d.buf
}

// PlainSize returns the Size that the batch had before Pack.
func (d *Draft) PlainSize() int { return d.plainSize }

// Release gives the memory back. Nothing may read the batch afterwards.
func (d *Draft) Release() {
	d.memory.release()
	*d = Draft{}
}

// plain returns a packed batch as it was before compression, less its header's content.
func (d *Draft) plain() []byte {
	codec := (*header)(d.buf).codec()
	if codec == None {
		return d.buf
	}
	plain := make([]byte, d.plainSize)
	_, _ = codecs[codec].decode(plain[headerSize:], d.buf[headerSize:]) // it is Pack's own output
	return plain
}

// Decompress packs a packed batch again, with no codec.
func (d *Draft) Decompress() []byte {
	if !Compressed(d.buf) {
		return d.buf
	}
	plain := d.plain()
	d.memory.release()
	d.memory, d.buf = nil, plain
	return d.Pack(None)
}

// Keyless counts the records of a packed batch whose key is null.
func (d *Draft) Keyless() (count int) {
	plain := d.plain()
	for at := headerSize; at < len(plain); {
		length, start := uvarint(plain, at)
		_, offsetAt := uvarint(plain, start+1)
		_, keyAt := uvarint(plain, offsetAt)
		if key, _ := uvarint(plain, keyAt); key == zigzagLength(nil) {
			count++
		}
		at = start + int(length>>1)
	}
	return count
}

// Halve copies the first half of a packed batch's records into one draft, and the rest into another.
func (d *Draft) Halve() (halves [2]Draft) {
	plain := d.plain()
	for i, at := 0, headerSize; i < d.count; i++ {
		length, start := uvarint(plain, at)
		timestamp, offsetAt := uvarint(plain, start+1)
		_, contentAt := uvarint(plain, offsetAt)
		at = start + int(length>>1)

		h := &halves[min(i/(d.count/2), 1)]
		time, offset := d.baseTime+unzigzag(timestamp), uint64(h.count)<<1
		if h.count == 0 {
			h.baseTime, h.maxTime = d.baseTime, time
		}
		size := offsetAt - start + uvarintSize(offset) + at - contentAt
		h.Reserve(binary.MaxVarintLen32 + size)
		h.buf = append(binary.AppendUvarint(h.buf, uint64(size)<<1), plain[start:offsetAt]...)
		h.buf = append(binary.AppendUvarint(h.buf, offset), plain[contentAt:at]...)
		h.maxTime = max(h.maxTime, time)
		h.count++
	}
	return halves
}
