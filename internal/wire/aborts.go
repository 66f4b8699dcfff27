package wire

import "encoding/binary"

// aborts follows, batch by batch, which producers are inside an aborted transaction.
type aborts struct {
	ahead []abortedTransaction // not yet begun, by first offset
	open  map[int64]struct{}   // by producer id
}

// covers reports whether a batch belongs to an aborted transaction. Batches
// must come in log order; asking about one again changes nothing.
func (a *aborts) covers(h *header) bool {
	if !h.is(flagTransactional) {
		return false
	}
	for len(a.ahead) > 0 && a.ahead[0].firstOffset < h.nextOffset() {
		if a.open == nil {
			a.open = map[int64]struct{}{}
		}
		a.open[a.ahead[0].producerID] = struct{}{}
		a.ahead = a.ahead[1:]
	}
	_, open := a.open[h.int64(atProducerID)]
	return open
}

// mark takes note of a control batch: an abort marker ends its producer's transaction.
func (a *aborts) mark(batch []byte) flaw {
	h := (*header)(batch)
	if !a.covers(h) || h.count() == 0 { // compaction can leave a marker's batch empty
		return ""
	}
	found, flawed := validate(h, batch[headerSize:], 0)
	if flawed != "" || found.count == 0 {
		return "unreadable transaction marker"
	}
	// A control record's key is a version and a type, of which 0 is abort.
	key := First(Batch{data: batch, start: headerSize, left: 1, count: 1}).Key
	if len(key) < 4 {
		return "transaction marker without a type"
	}
	if binary.BigEndian.Uint16(key[2:]) == 0 {
		delete(a.open, h.int64(atProducerID))
	}
	return ""
}
