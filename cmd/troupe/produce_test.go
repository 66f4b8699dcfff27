package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe/internal/rig"
)

// contents describes all of each record that a round trip must keep.
func contents(records []*kgo.Record) (all []string) {
	for _, r := range records {
		all = append(all, fmt.Sprintf("%d %#v %#v %#v %d", r.Partition, r.Key, r.Value, r.Headers, r.Timestamp.UnixMilli()))
	}
	return all
}

func (s shell) values(topic string) (values []string) {
	for _, r := range s.ReadAll(topic) {
		values = append(values, string(r.Value))
	}
	return values
}

func TestLinesGiveTheSameRecordsHoweverTheFileWasSaved(t *testing.T) {
	s := newShell(t, 1)
	long := strings.Repeat("x", 300_000)
	var want []string
	for _, input := range []string{"a\nü\n", "a\r\nü\r\n", "\ufeffa\nü", "\n\na\n \t\r\nü\n\n", "\xff\xfea\x00\r\x00\n\x00\xfc\x00"} {
		s.pipe(input, "produce", s.Topic).exits(0, "Wrote 2 records")
		want = append(want, "a", "ü")
	}
	s.pipe(long+"\n"+long, "produce", s.Topic).exits(0)
	s.pipe("", "produce", s.Topic).exits(0, "Wrote 0 records")
	rig.Equal(t, "values", s.values(s.Topic), append(want, long, long))
}

func TestKeysAndHeadersAreSentAndShown(t *testing.T) {
	s := newShell(t, 2)
	const lines = "k\tv\tw\n\tno key\n"
	s.pipe(lines, "produce", s.Topic, "-K", `\t`, "-H", "a=b=c", "-p", "1").exits(0)
	records := s.ReadAll(s.Topic)
	rig.Equal(t, "keys", [][]byte{records[0].Key, records[1].Key}, [][]byte{[]byte("k"), nil})
	rig.Equal(t, "headers", records[1].Headers, []kgo.RecordHeader{{Key: "a", Value: []byte("b=c")}})
	rig.Equal(t, "output", s.run("consume", s.Topic, "-e", "-p", "1", "-K", `\t`).exits(0).stdout, lines)
}

func TestJSONCarriesBinaryDataNullsAndHeadersBothWays(t *testing.T) {
	s := newShell(t, 2)
	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	then := time.Now().Add(-time.Hour)
	for _, data := range [][]byte{nil, {}, every, every[:128], []byte("\ufeff<é>\u2028\ufffd\r\n")} {
		s.Produce(&kgo.Record{Topic: s.Topic, Partition: 1, Timestamp: then, Key: data, Value: data,
			Headers: []kgo.RecordHeader{{Key: string(data), Value: data}, {Key: "twice"}, {Key: "twice", Value: data}}})
	}
	copied := s.Cluster.Topic(2)
	lines := s.run("consume", s.Topic, "--exit", "--json").exits(0).stdout
	s.pipe(lines, "produce", copied, "--json", "--keep-partition").exits(0, `"written":5`)
	rig.Equal(t, "the copy", contents(s.ReadAll(copied)), contents(s.ReadAll(s.Topic)))
}

func TestJSONEscapesAreDecoded(t *testing.T) {
	s := newShell(t, 1)
	s.pipe(`{"value":"\ud83d\uDE00 \ufffd \\udcff"}`, "produce", s.Topic, "--json").exits(0)
	rig.Equal(t, "values", s.values(s.Topic), []string{"\U0001f600 \ufffd \\udcff"})
}

func TestABadLineStopsTheInputAndIsNamed(t *testing.T) {
	s := newShell(t, 1)
	const good = `{"value":"good"}` + "\n"
	bad := map[string]string{
		`{"key":"k"}`:                         `no "value"`,
		`{"vaule":"v"}`:                       "vaule",
		`{"value":{"id":1}}`:                  "leave out --json",
		`{"value":"v","value_base64":"/w=="}`: "keep one",
		`{"value_base64":"!"}`:                "base64",
		`{"value":"a"} {"value":"b"}`:         "one a line",
		"{\"value\":\"\xff\"}":                "not UTF-8",
		`{"value":"a\udcffb"}`:                "surrogate",
		`{"value":"v","key":"\ud83d\u0041"}`:  "surrogate",
		`{"value":"v","timestamp":-5}`:        "before 1970",
	}
	for line, phrase := range bad {
		s.pipe(good+"\n"+line+"\n"+good, "produce", s.Topic, "--json").exits(exitPartial, "line 3:", phrase, `"first_failed_line":3`)
	}
	s.pipe("k:v\nnone\nk:v", "produce", s.Topic, "-K", ":").exits(exitPartial, "all 1 before line 2, and 0 after it")
	s.pipe("a\rb\r", "produce", s.Topic).exits(exitFailed, "carriage return")
	s.pipe(strings.Repeat("x", int(maxLine)+1), "produce", s.Topic).exits(exitFailed, "line 1: it is longer than 64 MiB")
	rig.Equal(t, "records", len(s.values(s.Topic)), len(bad)+1)
}
