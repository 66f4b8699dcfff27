package wire

// wanted describes the records of a record batch that lie at or past some offset.
type wanted struct {
	start       int // of the first, in the batch's records
	count       int
	first, last int64
}

// validate checks every length in a batch's uncompressed records, so that a
// Cursor and kafka.Headers need check none, and finds those at or past from.
func validate(h *header, records []byte, from int64) (wanted, flaw) {
	var (
		base     = h.baseOffset()
		previous = int64(-1)
		found    wanted
		seen     int
	)
	for at := 0; at < len(records); seen++ {
		length, p := uvarint(records, at)
		if p < 0 || length&1 != 0 || length>>1 > uint64(len(records)-p) {
			return found, "impossible record length"
		}
		record := records[:p+int(length>>1)]

		_, p = uvarint(record, p+1) // the attributes, then the timestamp
		zigzag, p := uvarint(record, p)
		length, p = uvarint(record, p)
		length, p = uvarint(record, skip(p, length))
		headers, p := uvarint(record, skip(p, length))
		if headers != 0 {
			p = skipHeaders(record, p, headers)
		}
		if p != len(record) {
			return found, "a record's fields do not add up to its length"
		}

		delta := unzigzag(zigzag)
		if delta <= previous || delta > int64(h.int32(atLastDelta)) {
			return found, "a record's offset is out of order"
		}
		previous = delta
		if base+delta >= from {
			if found.count == 0 {
				found.start, found.first = at, base+delta
			}
			found.count++
		}
		at = p
	}
	if seen != h.count() {
		return found, "the record count does not match the records"
	}
	found.last = base + previous
	return found, ""
}

// skip returns the end of a field that starts at p and has the given zigzag
// length, where a negative one is null. It may lie outside the record.
func skip(p int, length uint64) int {
	if length&1 != 0 {
		return p
	}
	if length >= 1<<32 {
		return -1
	}
	return p + int(length>>1)
}

// skipHeaders returns the end of the headers that start at p, given their zigzag count, or -1.
func skipHeaders(record []byte, p int, count uint64) int {
	if count&1 != 0 {
		return -1
	}
	for ; count > 0; count -= 2 {
		var key, value uint64
		key, p = uvarint(record, p)
		value, p = uvarint(record, skip(p, key))
		if p < 0 || key&1 != 0 {
			return -1
		}
		p = skip(p, value)
	}
	return p
}
