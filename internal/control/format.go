package control

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/troupe-go/troupe/internal/brief"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// The topic's partitions.
const (
	Orders int32 = iota
	Reports
	Partitions
)

const (
	version = 1

	pausePrefix   = "pause/"
	releasePrefix = "release/"
	answerPrefix  = "answer/"
	reportPrefix  = "report/"
	// byHeader names who gave an order. It is a header since a resume is a tombstone.
	byHeader = "by"

	// largestValue bounds what a value may inflate to. It is enough for 100,000 partitions.
	largestValue = 32 << 20
	// mostDetails bounds the errors in a report, so that it fits in a record when every partition fails.
	mostDetails = 200
)

// Release orders one member to set aside the record at an offset: one that is held, or the oldest of a parked key.
type Release struct {
	// ID is random, and names the answer too.
	ID string `json:"id"`
	// Member is the ID in the owner's report. No other run of a consumer obeys.
	Member string `json:"member"`
	kafka.TopicPartition
	Offset int64  `json:"offset"`
	Action string `json:"action"`
	// AllRecords widens it to all that a parked key has.
	AllRecords bool      `json:"all_records,omitempty"`
	Expires    time.Time `json:"expires"`
}

// Answer is the outcome of a Release.
type Answer struct {
	// Accepted says that the owner has begun. With an Error too, it has not finished yet, and goes on trying.
	Accepted bool   `json:"accepted"`
	Error    string `json:"error,omitempty"`
}

var compressors = sync.Pool{New: func() any {
	w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
	return w
}}

func encode[T any](value T) []byte {
	out := bytes.NewBuffer([]byte{version})
	w := compressors.Get().(*gzip.Writer)
	defer compressors.Put(w)
	w.Reset(out)
	_ = json.NewEncoder(w).Encode(value) // plain data, into memory
	_ = w.Close()
	return out.Bytes()
}

func decode[T any](r *kafka.Record) (value T, err error) {
	text, err := inflate(r.Value)
	if err == nil {
		err = json.Unmarshal(text, &value)
	}
	if err != nil {
		return *new(T), fmt.Errorf("%s-%d at offset %d: %w", r.Topic, r.Partition, r.Offset, err)
	}
	return value, nil
}

func inflate(value []byte) ([]byte, error) {
	if len(value) == 0 || value[0] != version {
		return nil, fmt.Errorf("the record is not of version %d; if a later release wrote it, upgrade this one", version)
	}
	r, err := gzip.NewReader(bytes.NewReader(value[1:]))
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(r, largestValue+1))
	if len(text) > largestValue {
		return nil, errors.New("the record inflates to more than 32 MiB")
	}
	return text, err
}

func signed(key string, value []byte, by string) kafka.Message {
	return kafka.Message{Key: []byte(key), Value: value, Headers: kafka.NewHeaders(kafka.Header{Key: byHeader, Value: []byte(by)})}
}

func giverOf(r *kafka.Record) string {
	by, _ := r.Headers.Get(byHeader)
	return brief.Text(string(by))
}

func pauseKey(s telemetry.Scope) string {
	return fmt.Sprintf("%s%s/%d", pausePrefix, s.Topic, s.Partition)
}

func scopeOf(key []byte) (s telemetry.Scope, ok bool) {
	topic, number, _ := strings.Cut(strings.TrimPrefix(string(key), pausePrefix), "/")
	partition, _ := strconv.ParseInt(number, 10, 32)
	s = telemetry.Scope{Topic: topic, Partition: int32(partition)}
	// One scope has one key, or a resume could not lift it.
	return s, pauseKey(s) == string(key) && (partition == -1 || partition >= 0 && topic != "")
}

// PauseMessage is the order to pause. Its key says all, so that it holds for a reader of any version.
func PauseMessage(s telemetry.Scope, by string) kafka.Message {
	return signed(pauseKey(s), []byte{version}, by)
}

// ResumeMessage lifts the pause of exactly that scope.
func ResumeMessage(s telemetry.Scope, by string) kafka.Message { return signed(pauseKey(s), nil, by) }

// Message is the order's record.
func (r Release) Message(by string) kafka.Message { return signed(releasePrefix+r.ID, encode(r), by) }

func answerMessage(id string, a Answer) kafka.Message {
	return kafka.Message{Key: []byte(answerPrefix + id), Value: encode(a)}
}

// reportMessage leaves out parked keys' names, and the errors beyond mostDetails. Those of holds come first.
func reportMessage(r telemetry.Report) kafka.Message {
	room := mostDetails
	detail := func(text string) string {
		if room--; room < 0 {
			return "see the owner's own dashboard for the error"
		}
		return brief.Text(text)
	}
	shorten := func(f *telemetry.Failure) *telemetry.Failure {
		if f == nil {
			return nil
		}
		short := *f
		short.Error = detail(f.Error)
		return &short
	}
	r.Partitions = slices.Clone(r.Partitions)
	for i, p := range r.Partitions {
		if p.State == telemetry.Held {
			r.Partitions[i].Failure = shorten(p.Failure)
		}
	}
	for i := range r.Partitions {
		p := &r.Partitions[i]
		if p.State != telemetry.Held {
			p.Failure = shorten(p.Failure)
		}
		if p.Timers != nil {
			p.Timers = &telemetry.Timers{Keys: p.Timers.Keys, Failing: p.Timers.Failing, Failure: shorten(p.Timers.Failure)}
		}
		if p.Parked != nil {
			parked := *p.Parked
			parked.Oldest = slices.Clone(parked.Oldest[:min(len(parked.Oldest), max(0, room))])
			for i, key := range parked.Oldest {
				parked.Oldest[i].Key, parked.Oldest[i].Error = "", detail(key.Error)
			}
			p.Parked = &parked
		}
	}
	return kafka.Message{Key: []byte(reportPrefix + r.ID), Value: encode(r)}
}
