// Package frame is Confluent's wire format: how a key or a value names its schema.
package frame

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// The headers that name a schema in place of a prefix. Each holds what the prefix would.
const (
	KeyHeader   = "__key_schema_id"
	ValueHeader = "__value_schema_id"
)

// A prefix's first byte says what follows it.
const (
	numberMagic = 0
	guidMagic   = 1
)

// maxDepth is far beyond the nesting that protoc accepts.
const maxDepth = 100

var (
	// ErrNoID is the error of bytes that do not begin with a schema's id.
	ErrNoID    = errors.New("it does not begin with a schema id, so no schema registry serializer wrote it")
	errIndexes = errors.New("its Protobuf message indexes are malformed")
)

// ID names a schema by its number or by its GUID. It is made of words, not
// bytes, so that it travels in registers.
type ID struct {
	// Low is the number, or the GUID's second half.
	High, Low uint64
	IsGUID    bool
}

// String returns the id as the registry's URLs spell it.
func (id ID) String() string {
	if id.IsGUID {
		g := id.Append(nil)[1:]
		return fmt.Sprintf("%x-%x-%x-%x-%x", g[:4], g[4:6], g[6:8], g[8:10], g[10:])
	}
	return fmt.Sprint(id.Low)
}

// Append adds the id's prefix to dst.
func (id ID) Append(dst []byte) []byte {
	if id.IsGUID {
		return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(append(dst, guidMagic), id.High), id.Low)
	}
	return binary.BigEndian.AppendUint32(append(dst, numberMagic), uint32(id.Low))
}

// CutID returns the id that b begins with, and what follows it.
func CutID(b []byte) (ID, []byte, error) {
	switch {
	case len(b) >= 5 && b[0] == numberMagic && binary.BigEndian.Uint32(b[1:]) <= math.MaxInt32:
		return ID{Low: uint64(binary.BigEndian.Uint32(b[1:]))}, b[5:], nil
	case len(b) >= 17 && b[0] == guidMagic:
		return ID{High: binary.BigEndian.Uint64(b[1:]), Low: binary.BigEndian.Uint64(b[9:]), IsGUID: true}, b[17:], nil
	}
	return ID{}, nil, ErrNoID
}

// AppendIndexes adds the path to a Protobuf message within its file.
func AppendIndexes(dst []byte, path []int) []byte {
	if len(path) == 1 && path[0] == 0 {
		return append(dst, 0)
	}
	dst = binary.AppendVarint(dst, int64(len(path)))
	for _, index := range path {
		dst = binary.AppendVarint(dst, int64(index))
	}
	return dst
}

// CutIndexes returns the path that b begins with, never empty, and what follows it.
func CutIndexes(b []byte) (path []int, rest []byte, err error) {
	next := func(most int64) (int, bool) {
		v, n := binary.Varint(b)
		b = b[max(n, 0):]
		return int(v), n > 0 && v >= 0 && v <= most
	}
	count, ok := next(maxDepth)
	if !ok {
		return nil, nil, errIndexes
	}
	path = make([]int, max(count, 1))
	for i := range count {
		path[i], ok = next(math.MaxInt32)
		if !ok {
			return nil, nil, errIndexes
		}
	}
	return path, b, nil
}
