package parking

import (
	"bytes"
	"encoding/hex"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/troupe-go/troupe/kafka"
)

var events0 = kafka.TopicPartition{Topic: "events"}

func sample(t testing.TB) (records []kafka.Record) {
	text, err := os.ReadFile("testdata/version1.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		r := kafka.Record{Offset: int64(len(records))}
		r.Key, _ = hex.DecodeString(fields[0])
		if fields[1] != "-" {
			r.Value, _ = hex.DecodeString(fields[1])
		}
		records = append(records, r)
	}
	return records
}

// Compaction may have removed any of the records that a later one has replaced.
func TestTheSampleReadsTheSameHoweverFarItIsCompacted(t *testing.T) {
	records := sample(t)
	var replaced []int
	for i, r := range records {
		if slices.ContainsFunc(records[i+1:], func(later kafka.Record) bool { return bytes.Equal(later.Key, r.Key) }) {
			replaced = append(replaced, i)
		}
	}
	for removed := range 1 << len(replaced) {
		c := NewContents(events0, nil)
		for i := range records {
			if bit := slices.Index(replaced, i); bit >= 0 && removed>>bit&1 == 1 {
				continue
			}
			if err := c.Add(&records[i]); err != nil {
				t.Fatal(err)
			}
		}
		keys := c.List()
		if len(keys) != 1 {
			t.Fatalf("without %b: %+v", removed, keys)
		}
		k := keys[0]
		if k.Key != "tenant-0" || k.Offset != 2 || k.Records != 2 || k.Attempts != 1 || k.Error != "the tenant is broken" || k.Since.Year() != 2000 {
			t.Fatalf("without %b: %+v", removed, k)
		}
		order := records[len(records)-1]
		if m := k.Order(DeadLetter, true); !bytes.Equal(m.Key, order.Key) || !bytes.Equal(m.Value, order.Value) || len(c.orders) != 1 {
			t.Fatalf("without %b: the order is %x, and %d are open", removed, m.Key, len(c.orders))
		}
	}
}

func TestALaterVersionIsAnErrorAndAStrangersRecordIsNot(t *testing.T) {
	c := NewContents(events0, nil)
	if err := c.Add(&kafka.Record{Key: []byte("TRP\x02e"), Value: []byte{}}); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("got %v", err)
	}
	if err := c.Add(&kafka.Record{Key: []byte("hello"), Value: []byte("world")}); err != nil || len(c.queues) > 0 {
		t.Errorf("got %v, and %d queues", err, len(c.queues))
	}
}

func FuzzContents(f *testing.F) {
	records := sample(f)
	for _, r := range records {
		f.Add(r.Key, r.Value, uint8(r.Offset))
	}
	f.Fuzz(func(t *testing.T, key, value []byte, at uint8) {
		c := NewContents(events0, nil)
		for i, r := range slices.Insert(slices.Clone(records), int(at)%len(records), kafka.Record{Key: key, Value: value}) {
			r.Offset = int64(i)
			_ = c.Add(&r)
		}
		for _, k := range c.List() {
			if k.Records < 1 || k.Records > len(records) {
				t.Errorf("%+v", k)
			}
		}
	})
}
