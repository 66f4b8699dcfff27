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
	count, last, flawed := checkRecords(records)
	switch {
	case flawed != "":
		return wanted{}, flawed
	case last > int64(h.int32(atLastDelta)):
		return wanted{}, flawOrder
	case count != h.count():
		return wanted{}, "the record count does not match the records"
	}
	found := wanted{count: count, last: h.baseOffset() + last}
	for ; found.count > 0; found.count-- {
		length, start := uvarint(records, found.start)
		_, p := uvarint(records, start+1)
		delta, _ := uvarint(records, p)
		found.first = h.baseOffset() + int64(delta>>1)
		if found.first >= from {
			break
		}
		found.start = start + int(length>>1)
	}
	return found, ""
}

const flawOrder flaw = "a record's offset is out of order"

// checkRecords returns the number of records, and the last one's offset delta.
// Its loop runs for each record, and has as many variables as fit in registers.
func checkRecords(records []byte) (count int, last int64, _ flaw) {
	for last = -1; len(records) > 0; count++ {
		length, p := uvarint(records, 0)
		if p < 0 || length&1 != 0 || length>>1 > uint64(len(records)-p) {
			return 0, 0, "impossible record length"
		}
		record := records[:p+int(length>>1)]

		_, p = uvarint(record, p+1) // the attributes, then the timestamp
		delta, p := uvarint(record, p)
		if p >= 0 && unzigzag(delta) <= last {
			return 0, 0, flawOrder
		}
		last = int64(delta >> 1)
		length, p = uvarint(record, p)
		length, p = uvarint(record, skip(p, length))
		headers, p := uvarint(record, skip(p, length))
		if headers != 0 {
			p = skipHeaders(record, p, headers)
		}
		if p != len(record) {
			return 0, 0, "a record's fields do not add up to its length"
		}
		records = records[p:]
	}
	return count, last, ""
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
