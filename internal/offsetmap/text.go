package offsetmap

import (
	"fmt"
	"math"
	"sort"
	"strconv"
	"strings"
)

// epochChars is what Fits leaves for the leader epochs: enough for a dozen changes of leader.
const epochChars = 128

// Outline bounds what a map may come to hold.
type Outline struct {
	// Span counts the offsets from the position up to the last that may be finished.
	Span int64
	// Unfinished is the most of those that are not finished, and Holes the most runs that they may form.
	Unfinished, Holes int64
}

// Fits reports whether every map within the outline takes at most so many characters.
func (o Outline) Fits(chars int) bool {
	room := int64(chars-min(epochChars, chars/4)-2)*bitsPerChar - 1
	if o.Span <= room {
		return true
	}
	_, unfinished := bestK(o.Holes, o.Unfinished)
	_, finished := bestK(o.Holes, o.Span)
	return unfinished+finished <= room
}

// Encode returns the text of a map whose ranges begin at or past position, and how many of them it holds: as many, from the
// first, as fit in so many characters. The text is empty if none does.
func (m *Map) Encode(position int64, chars int) (text string, ranges int) {
	fits := func(n int) bool { return m.layout(position, n).chars() <= int64(chars) }
	ranges = len(m.Ranges)
	if ranges > 0 && !fits(ranges) {
		ranges = sort.Search(ranges, func(n int) bool { return !fits(n + 1) })
	}
	if ranges == 0 {
		return "", 0
	}
	l := m.layout(position, ranges)
	w := bitWriter{text: append(l.epochs, ':', alphabet[l.k[0]], alphabet[l.k[1]])}
	for kind, n := range m.runs(position, ranges) {
		w.rice(n, l.k[kind])
	}
	return string(w.finish()), ranges
}

// runs yields the numbers that stand for the first ranges: of kind 0 for a run of unfinished offsets, and 1 for finished ones.
// Each is the run's length less one, but for the first, since that run may be empty.
func (m *Map) runs(position int64, ranges int) func(yield func(kind int, n int64) bool) {
	return func(yield func(int, int64) bool) {
		next := position
		for _, r := range m.Ranges[:ranges] {
			if !yield(0, r.From-next) || !yield(1, r.To-r.From-1) {
				return
			}
			next = r.To + 1
		}
	}
}

// layout is how some ranges are written.
type layout struct {
	epochs []byte
	k      [2]int
	bits   int64
}

func (l layout) chars() int64 { return int64(len(l.epochs)) + 3 + (l.bits+bitsPerChar-1)/bitsPerChar }

func (m *Map) layout(position int64, ranges int) (l layout) {
	var sums [2]int64
	for kind, n := range m.runs(position, ranges) {
		sums[kind] += n
	}
	for kind, sum := range sums {
		k, size := bestK(int64(ranges), sum)
		l.k[kind], l.bits = k, l.bits+size
	}
	previous := position
	for i, e := range Within(m.Epochs, Range{position, m.Ranges[ranges-1].To}) {
		if i > 0 {
			l.epochs, previous = fmt.Appendf(l.epochs, ",%d,", e.From-previous), e.From
		}
		l.epochs = strconv.AppendInt(l.epochs, int64(e.LeaderEpoch), 10)
	}
	return l
}

// Decode reads what Encode wrote at a position. It returns nil for anything that is not such a text.
func Decode(text string, position int64) *Map {
	if len(text) > maxText || position < 0 {
		return nil
	}
	epochs, runs, _ := strings.Cut(text, ":")
	m := &Map{Ranges: decodeRanges(runs, position), Epochs: decodeEpochs(epochs, position)}
	if m.Ranges == nil || m.Epochs == nil {
		return nil
	}
	return m
}

func decodeEpochs(text string, position int64) (epochs []Epoch) {
	numbers := strings.Split(text, ",")
	if len(numbers)%2 == 0 {
		return nil
	}
	for i := 0; i < len(numbers); i += 2 {
		if i > 0 {
			distance, err := strconv.ParseInt(numbers[i-1], 10, 64)
			if err != nil || distance <= 0 || distance > math.MaxInt64-position {
				return nil
			}
			position += distance
		}
		epoch, err := strconv.ParseInt(numbers[i], 10, 32)
		if err != nil {
			return nil
		}
		epochs = append(epochs, Epoch{position, int32(epoch)})
	}
	return epochs
}

func decodeRanges(text string, position int64) (ranges []Range) {
	chars := []byte(text)
	for i, c := range chars {
		value := strings.IndexByte(alphabet, c)
		if value < 0 {
			return nil
		}
		chars[i] = byte(value)
	}
	if len(chars) < 2 || chars[0] > maxK || chars[1] > maxK {
		return nil
	}
	r := bitReader{chars: chars[2:]}
	for next := position; ; {
		left := r.left()
		unfinished, more := r.rice(int(chars[0]))
		if !more && left < bitsPerChar {
			return ranges // that was the padding
		}
		finished, whole := r.rice(int(chars[1]))
		if !more || !whole || unfinished+finished+2 > math.MaxInt64-next {
			return nil
		}
		from := next + unfinished
		ranges = append(ranges, Range{from, from + finished + 1})
		next = from + finished + 2
	}
}
