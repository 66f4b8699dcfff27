package plainjson

import (
	"bytes"
	"slices"
)

// mostKeys bounds the search for a duplicate key, which compares each key with those before it.
const mostKeys = 128

// mayResetField reports whether the valid JSON b may set a field and then, under a duplicate key, reset it with null
// or an empty array. go-json keeps some of the first value then, and encoding/json does not.
func (r route) mayResetField(b []byte) bool {
	return (r.ignoresNull && bytes.Contains(b, []byte("null")) || hasEmptyArray(b)) && mayRepeatKey(b)
}

func hasEmptyArray(b []byte) bool {
	for {
		_, rest, found := bytes.Cut(b, []byte("["))
		if !found {
			return false
		}
		if b = bytes.TrimLeft(rest, " \t\r\n"); len(b) > 0 && b[0] == ']' {
			return true
		}
	}
}

// mayRepeatKey reports whether an object has two keys that are equal but for their case. It also says yes for a key
// with an escape, and for very many keys.
func mayRepeatKey(b []byte) bool {
	keys := make([][]byte, 0, 32) // of the objects that are open
	starts := make([]int, 0, 8)   // where each of those objects has its first
	var text []byte               // the latest string
	var escaped bool
	for i := 0; i < len(b); i++ {
		switch b[i] {
		case '{':
			starts = append(starts, len(keys))
		case '}':
			keys, starts = keys[:starts[len(starts)-1]], starts[:len(starts)-1]
		case '"':
			from := i + 1
			for i, escaped = from, false; b[i] != '"'; i++ {
				if b[i] == '\\' {
					i, escaped = i+1, true
				}
			}
			text = b[from:i]
		case ':':
			earlier := keys[starts[len(starts)-1]:]
			if escaped || len(earlier) == mostKeys || slices.ContainsFunc(earlier, func(key []byte) bool { return bytes.EqualFold(key, text) }) {
				return true
			}
			keys = append(keys, text)
		}
	}
	return false
}
