package state

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/offsetmap"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/sasl"
)

func sampleKeys(t testing.TB) envelope.Keys {
	keys, err := envelope.ParseKeys(map[string]sasl.Secret{"zeros": sasl.NewSecret(base64.StdEncoding.EncodeToString(make([]byte, 32)))})
	if err != nil {
		t.Fatal(err)
	}
	return keys
}

// sample returns the records of the stored sample. A line is a record's key, and its value in hex unless it is a tombstone.
func sample(t testing.TB) (records []kafka.Record) {
	text, err := os.ReadFile("testdata/v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		key, value, found := strings.Cut(strings.TrimSpace(line), " ")
		r := kafka.Record{Key: []byte(key)}
		if found {
			if r.Value, err = hex.DecodeString(value); err != nil {
				t.Fatal(err)
			}
		}
		records = append(records, r)
	}
	return records
}

var (
	sampleValue  = Value{State: []byte(`{"Orders":3}`), Timers: []Timer{{"idle", 1800000000000}, {"audit", 1800000060000}}}
	sampleValues = map[string]Value{"plain": sampleValue, "encrypted": sampleValue, "timer": {Timers: sampleValue.Timers}, "empty": {State: []byte{}}, "deleted": {}}

	sampleCheckpoint = Checkpoint{
		Log: Log{"cluster", TopicID{1, 2}}, Placements: 5, Owners: []Owner{{7, 2}, {9, 400}},
		Positions: []Position{{Topic: "orders", TopicID: TopicID{3}, Offset: 1000, LeaderEpoch: 4, Ahead: []int64{1, 9, 2, 488}, AheadEpoch: 5}},
	}
)

func TestTheFirstVersionOfTheStateTopicOpensWhole(t *testing.T) {
	values, records := map[string]Value{}, sample(t)
	for _, r := range records[:len(records)-1] {
		stored, err := ValueOf(&r, sampleKeys(t))
		if err == nil {
			values[string(KeyOf(&r))], err = DecodeValue(stored)
		}
		if err != nil {
			t.Fatalf("%s: %v", r.Key, err)
		}
	}
	if !reflect.DeepEqual(values, sampleValues) {
		t.Errorf("the values are %+v", values)
	}
	c, err := CheckpointOf(&records[len(records)-1])
	if err != nil || !reflect.DeepEqual(*c, sampleCheckpoint) {
		t.Fatalf("the checkpoint is %+v, with %v", c, err)
	}
	if ahead := c.Positions[0].ahead(); !reflect.DeepEqual(ahead, []offsetmap.Range{{From: 1001, To: 1010}, {From: 1012, To: 1500}}) {
		t.Errorf("the offsets ahead are %v", ahead)
	}
}

func TestAnEncryptedValueOpensOnlyUnderItsOwnKey(t *testing.T) {
	w := recordWriter{protection: envelope.Protection{Payload: kafka.Encrypted, KeyID: "zeros", Keys: sampleKeys(t)}}
	m := w.message("mine", sampleValue.encode())
	if _, err := ValueOf(&kafka.Record{Key: []byte("kyours"), Value: m.Value}, sampleKeys(t)); err == nil {
		t.Error("another key's record was opened")
	}
}

func FuzzStateRecord(f *testing.F) {
	for _, r := range sample(f) {
		f.Add(r.Key, r.Value)
	}
	keys := sampleKeys(f)
	f.Fuzz(func(t *testing.T, key, value []byte) {
		r := &kafka.Record{Key: key, Value: value}
		if c, err := CheckpointOf(r); c != nil && err == nil {
			c.Positions[0].ahead()
		}
		stored, _ := ValueOf(r, keys)
		v, err := DecodeValue(stored)
		if err != nil {
			return
		}
		again, err := DecodeValue(v.encode())
		if err != nil || !bytes.Equal(again.State, v.State) || !reflect.DeepEqual(again.Timers, v.Timers) {
			t.Fatalf("%+v came back as %+v, with %v", v, again, err)
		}
	})
}
