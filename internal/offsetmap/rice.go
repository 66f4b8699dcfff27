package offsetmap

import "math/bits"

// Run lengths are Rice codes: a number n is n>>k one bits, a zero bit, and its low k bits. With k at zero, runs take
// one bit for each offset, as in a bitmap. With a larger k, a long run takes only a few.

const (
	alphabet    = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	bitsPerChar = 6
	// maxK and maxText keep every decoded number far from overflow.
	maxK    = 40
	maxText = 1 << 15
)

// bestK returns the parameter for so many numbers with this sum, and the most bits that they then take.
func bestK(count, sum int64) (k int, size int64) {
	k = min(max(0, bits.Len64(uint64(sum/max(count, 1)))-1), maxK) // the sum is not negative
	return k, count*int64(k+1) + sum>>k
}

// bitWriter packs bits into characters, the highest first.
type bitWriter struct {
	text        []byte
	char, width int
}

func (w *bitWriter) bit(b int64) {
	w.char, w.width = w.char<<1|int(b&1), w.width+1
	if w.width == bitsPerChar {
		w.text, w.char, w.width = append(w.text, alphabet[w.char]), 0, 0
	}
}

func (w *bitWriter) rice(n int64, k int) {
	for range n >> k {
		w.bit(1)
	}
	w.bit(0)
	for i := k - 1; i >= 0; i-- {
		w.bit(n >> i)
	}
}

// finish pads with one bits, which complete no number.
func (w *bitWriter) finish() []byte {
	for w.width > 0 {
		w.bit(1)
	}
	return w.text
}

// bitReader has one byte for each character's value.
type bitReader struct {
	chars []byte
	at    int
}

func (r *bitReader) left() int { return len(r.chars)*bitsPerChar - r.at }

func (r *bitReader) bit() int64 {
	b := r.chars[r.at/bitsPerChar] >> (bitsPerChar - 1 - r.at%bitsPerChar) & 1
	r.at++
	return int64(b)
}

// rice reports false if the bits end before the number does.
func (r *bitReader) rice(k int) (n int64, ok bool) {
	for r.left() > k {
		if r.bit() == 1 {
			n++
			continue
		}
		for range k {
			n = n<<1 | r.bit()
		}
		return n, true
	}
	return 0, false
}
