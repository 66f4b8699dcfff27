package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/troupe-go/troupe"
)

// recordJSON is the line that `consume --json` writes and `produce --json` reads.
type recordJSON struct {
	Topic     string `json:"topic"`
	Partition *int32 `json:"partition"`
	Offset    int64  `json:"offset"`
	// Timestamp is in Unix milliseconds, which hold whatever Kafka can.
	Timestamp *int64 `json:"timestamp"`
	pairJSON
	Headers []pairJSON `json:"headers,omitempty"`
	// These stand beside the bytes, and are never read back.
	DecodedKey   json.RawMessage `json:"decoded_key,omitempty"`
	DecodedValue json.RawMessage `json:"decoded_value,omitempty"`
}

// pairJSON is the key and value of a record or a header. Each is text, null, or if it is not UTF-8, base64.
type pairJSON struct {
	Key         text   `json:"key,omitzero"`
	KeyBase64   []byte `json:"key_base64,omitempty"`
	Value       text   `json:"value,omitzero"`
	ValueBase64 []byte `json:"value_base64,omitempty"`
}

// text is a field that can be absent, null or a string.
type text struct {
	present bool
	value   *string
}

func (t text) MarshalJSON() ([]byte, error) { return output{}.appendJSON(nil, t.value) }

func (t *text) UnmarshalJSON(data []byte) error {
	t.present = true
	if json.Unmarshal(data, &t.value) != nil {
		return errors.New("a key or a value must be a string or null; to send JSON documents as they are, leave out --json")
	}
	if t.value != nil && strings.ContainsRune(*t.value, utf8.RuneError) {
		for _, escape := range jsonEscape.FindAllSubmatch(data, -1) {
			if escape[1] != nil {
				return errors.New(`a string has half of a surrogate pair, which is no text; put binary data in "key_base64" or "value_base64"`)
			}
		}
	}
	return nil
}

// jsonEscape matches each escape of a JSON string. It captures a surrogate
// that is not one of a pair, which the decoder replaces silently.
var jsonEscape = regexp.MustCompile(`(?i)\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)`)

func encodeBytes(data []byte) (_ text, binary []byte) {
	if data == nil {
		return text{present: true}, nil
	} else if utf8.Valid(data) {
		return text{true, new(string(data))}, nil
	}
	return text{}, data
}

func decodeBytes(name string, t text, binary []byte) ([]byte, error) {
	if t.value == nil {
		return binary, nil
	} else if binary != nil {
		return nil, fmt.Errorf("it has both %q and %q; keep one", name, name+"_base64")
	}
	return []byte(*t.value), nil
}

func encodePair(key, value []byte) (p pairJSON) {
	p.Key, p.KeyBase64 = encodeBytes(key)
	p.Value, p.ValueBase64 = encodeBytes(value)
	return p
}

func (p pairJSON) decode() (key, value []byte, err error) {
	// A null value deletes its key from a compacted topic, so it is never assumed.
	if !p.Value.present && p.ValueBase64 == nil {
		return nil, nil, errors.New(`it has no "value"; write null to send none`)
	}
	key, err = decodeBytes("key", p.Key, p.KeyBase64)
	if err == nil {
		value, err = decodeBytes("value", p.Value, p.ValueBase64)
	}
	return key, value, err
}

func encodeRecord(r troupe.Record) recordJSON {
	j := recordJSON{Topic: r.Topic, Partition: &r.Partition, Offset: r.Offset, Timestamp: new(r.Timestamp.UnixMilli()), pairJSON: encodePair(r.Key, r.Value)}
	for key, value := range r.Headers.All() {
		j.Headers = append(j.Headers, encodePair([]byte(key), value))
	}
	return j
}

// parseRecord reads one line. partition is nil if the line names none.
func parseRecord(line []byte) (m troupe.Message, partition *int32, err error) {
	// The decoder would replace such bytes silently.
	if !utf8.Valid(line) {
		return m, nil, errors.New(`it is not UTF-8; put binary data in "value_base64"`)
	}
	var j recordJSON
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&j); err != nil {
		return m, nil, fmt.Errorf(`it is not one object such as {"key":"k","value":"v"}: %w`, err)
	} else if len(bytes.TrimSpace(line[decoder.InputOffset():])) > 0 {
		return m, nil, errors.New("more follows the object; write one a line")
	}
	m.Key, m.Value, err = j.decode()
	if err != nil {
		return m, nil, err
	}
	headers := make([]troupe.Header, len(j.Headers))
	for i, pair := range j.Headers {
		key, value, err := pair.decode()
		if err != nil {
			return m, nil, fmt.Errorf("header %d: %w", i+1, err)
		}
		headers[i] = troupe.Header{Key: string(key), Value: value}
	}
	m.Headers = troupe.NewHeaders(headers...)
	if j.Timestamp != nil {
		m.Timestamp = time.UnixMilli(*j.Timestamp)
	}
	return m, j.Partition, nil
}
