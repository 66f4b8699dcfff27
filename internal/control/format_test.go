package control

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/troupe-go/troupe/internal/stream"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

var writeSample = flag.Bool("write-sample", false, "write the sample of a new version")

const samplePath = "testdata/v1.json"

var (
	then   = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)
	orders = kafka.TopicPartition{Topic: "orders", Partition: 3}

	sampleRelease = Release{ID: "R", Member: "M", TopicPartition: orders, Offset: 7, Action: "skip", AllRecords: true, Expires: then}
	sampleAnswer  = Answer{Accepted: true, Error: "not yet"}
	sampleReport  = telemetry.Report{ID: "M", Name: "web-1/7", At: then, NextOrder: 4, Member: telemetry.Member{ID: "m-1", Generation: 2, Settled: true},
		Partitions: []telemetry.Partition{{
			TopicPartition: orders, State: telemetry.Held, Position: 7, Committed: 6, End: 9, Lag: 2, LagTime: time.Minute, Moving: true,
			Stalled: time.Second, Calling: time.Millisecond, Gate: telemetry.RateGate, Handled: 5, Restarts: 1,
			Failure: &telemetry.Failure{Offset: 7, Attempts: 3, Error: "boom", At: then},
			Restore: &telemetry.Restore{Done: 1, Total: 2}, Timers: &telemetry.Timers{Keys: 2, Failing: 1},
			Parked: &telemetry.Parked{Keys: 1, Records: 2, Oldest: []telemetry.ParkedKey{{TopicPartition: orders, Offset: 1, Records: 2, Since: then, Due: then, Attempts: 4, Error: "gone"}}},
		}}}
)

type sampled struct {
	Key, By string
	Value   []byte
}

func sample(t testing.TB) (records []kafka.Record) {
	var stored []sampled
	if *writeSample {
		for _, m := range []kafka.Message{
			PauseMessage(telemetry.Scope{Partition: -1}, "ann@a"), PauseMessage(telemetry.Scope(orders), "ann@a"), ResumeMessage(telemetry.Scope{Partition: -1}, "bob@b"),
			sampleRelease.Message("bob@b"), answerMessage("R", sampleAnswer), reportMessage(sampleReport),
		} {
			stored = append(stored, sampled{string(m.Key), giverOf(&kafka.Record{Headers: m.Headers}), m.Value})
		}
		text, _ := json.MarshalIndent(stored, "", " ")
		same(t, os.WriteFile(samplePath, text, 0o600), nil)
	}
	text, err := os.ReadFile(samplePath)
	same(t, err, nil)
	same(t, json.Unmarshal(text, &stored), nil)
	for _, s := range stored {
		records = append(records, kafka.Record{Key: []byte(s.Key), Value: s.Value, Headers: kafka.NewHeaders(kafka.Header{Key: "by", Value: []byte(s.By)})})
	}
	return records
}

func same[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func opened[T any](t testing.TB, value []byte) T {
	t.Helper()
	decoded, err := decode[T](&kafka.Record{Value: value})
	same(t, err, nil)
	return decoded
}

// memoryLog is a partition that answers a hundred records at a time.
type memoryLog struct{ records []kafka.Record }

func (l *memoryLog) add(m kafka.Message) {
	l.records = append(l.records, kafka.Record{Offset: int64(len(l.records)), Key: m.Key, Value: m.Value, Timestamp: m.Timestamp})
}

func (l *memoryLog) Bounds(context.Context, kafka.TopicPartition) (start, end int64, _ error) {
	return 0, int64(len(l.records)), nil
}

func (l *memoryLog) Fetch(_ context.Context, _ kafka.TopicPartition, offset int64, _ time.Duration) (stream.Fetched, error) {
	end := int64(len(l.records))
	next := min(end, offset+100)
	return stream.Fetched{Records: l.records[offset:next], Next: next, End: end}, nil
}

func TestTheSampleOfVersion1OpensWhole(t *testing.T) {
	records, pauses := sample(t), Pauses{}
	for i := range records {
		pauses.apply(&records[i])
	}
	same(t, pauses.List(), []telemetry.Pause{{Scope: telemetry.Scope(orders), By: "ann@a"}})
	same(t, []string{string(records[3].Key), string(records[4].Key), string(records[5].Key)}, []string{releasePrefix + "R", answerPrefix + "R", reportPrefix + "M"})
	same(t, opened[Release](t, records[3].Value), sampleRelease)
	same(t, opened[Answer](t, records[4].Value), sampleAnswer)
	same(t, opened[telemetry.Report](t, records[5].Value), sampleReport)
}

func TestALaterVersionStillPausesAndIsNotTakenForThisOne(t *testing.T) {
	later, pauses := kafka.Record{Key: []byte("pause/orders/-1"), Value: []byte{2, '?'}}, Pauses{}
	pauses.apply(&later)
	same(t, []bool{pauses.Cover(orders), pauses.Cover(kafka.TopicPartition{Topic: "other"})}, []bool{true, false})
	_, err := decode[Release](&later)
	same(t, strings.Contains(fmt.Sprint(err), "upgrade"), true)
	_, err = decode[Answer](&kafka.Record{Value: encode(Answer{Error: strings.Repeat(" ", largestValue)})})
	same(t, strings.Contains(fmt.Sprint(err), "32 MiB"), true)
}

func FuzzRecords(f *testing.F) {
	for _, r := range sample(f) {
		text, _ := inflate(r.Value)
		f.Add(r.Key, r.Value, text)
	}
	f.Fuzz(func(t *testing.T, key, value, text []byte) {
		log, pauses := new(memoryLog), Pauses{}
		log.add(kafka.Message{Key: key, Value: value})
		if json.Valid(text) { // which gets past gzip's checksum
			log.add(kafka.Message{Key: key, Value: encode(json.RawMessage(text))})
		}
		for i := range log.records {
			pauses.apply(&log.records[i])
			_, _ = decode[Release](&log.records[i])
		}
		for _, pause := range pauses.List() {
			same(t, ResumeMessage(pause.Scope, "").Key, key)
		}
		var board Board
		same(t, board.Update(t.Context(), Topic{Log: log}), nil)
		for _, r := range board.Reports() {
			same(t, len(opened[telemetry.Report](t, reportMessage(r).Value).Partitions), len(r.Partitions))
		}
	})
}

// busy returns the report of a member whose partitions all differ.
func busy(member, partitions int) telemetry.Report {
	random := rand.New(rand.NewPCG(1, uint64(member)))
	r := telemetry.Report{ID: fmt.Sprint(member), Name: fmt.Sprint("web-", member), At: time.Now()}
	for i := range partitions {
		at, lag := random.Int64N(1e10), random.Int64N(1e4)
		r.Partitions = append(r.Partitions, telemetry.Partition{
			TopicPartition: kafka.TopicPartition{Topic: "orders", Partition: int32(member*partitions + i)}, State: telemetry.Running, Moving: true,
			Position: at, Committed: at - random.Int64N(1000), End: at + lag, Lag: lag, LagTime: time.Duration(random.Int64N(1e10)), Handled: random.Int64N(1e8),
		})
	}
	return r
}

func TestAReportOfTenThousandFailingPartitionsFitsARecordAndHasNoKey(t *testing.T) {
	r, random := busy(0, 10_000), rand.New(rand.NewPCG(1, 1))
	noise := make([]byte, 20_000)
	for i := range noise {
		noise[i] = byte('!' + random.IntN(90))
	}
	text := string(noise)
	for i := range r.Partitions {
		r.Partitions[i].Failure = &telemetry.Failure{Error: text[i : i+5000]}
		r.Partitions[i].Parked = &telemetry.Parked{Keys: 1, Oldest: []telemetry.ParkedKey{{Key: "secret", Error: "gone"}}}
	}
	last := &r.Partitions[9999]
	last.State, last.Failure.Error = telemetry.Held, "boom"
	value := reportMessage(r).Value
	if len(value) > 900_000 {
		t.Fatalf("it has %d bytes", len(value))
	}
	got := opened[telemetry.Report](t, value)
	same(t, []string{got.Partitions[9999].Failure.Error, got.Partitions[0].Parked.Oldest[0].Key}, []string{"boom", ""})
	same(t, r.Partitions[0].Parked.Oldest[0].Key, "secret") // the snapshot is not changed
}

func TestAMovedPartitionIsItsNewestOwnersAndOldRecordsExpire(t *testing.T) {
	log := new(memoryLog)
	for id, age := range map[string]time.Duration{"new": 0, "quiet": time.Minute, "gone": time.Hour} {
		r := busy(0, 1)
		r.ID, r.Name, r.At = id, id, r.At.Add(-age)
		m := reportMessage(r)
		m.Timestamp = r.At
		log.add(m)
	}
	log.add(PauseMessage(telemetry.Scope(orders), "long ago"))
	var board Board
	same(t, board.Update(t.Context(), Topic{Log: log}), nil)
	var seen []string
	for _, r := range board.Reports() {
		seen = append(seen, fmt.Sprint(r.Name, " ", r.Quiet(), len(r.Partitions)))
	}
	same(t, seen, []string{"new false 1", "quiet true 0"})
	expired, err := Topic{Log: log}.expired(t.Context(), Reports, time.Now().Add(-forgetAfter))
	same(t, err, nil)
	same(t, expired, map[string]bool{"report/gone": true})
}

// BenchmarkGroup is one round of reports by 100 members with 10,000 partitions: what one member writes, and what one viewer reads.
func BenchmarkGroup(b *testing.B) {
	const members, each = 100, 100
	b.Run("report", func(b *testing.B) {
		r, size := busy(0, each), 0
		for b.Loop() {
			size = len(reportMessage(r).Value)
		}
		b.ReportMetric(float64(size), "bytes/report")
	})
	b.Run("view", func(b *testing.B) {
		log, size := new(memoryLog), 0
		for member := range members {
			log.add(reportMessage(busy(member, each)))
			size += len(log.records[member].Value)
		}
		for b.Loop() {
			var board Board
			same(b, board.Update(b.Context(), Topic{Log: log}), nil)
			same(b, len(board.Reports()), members)
		}
		b.ReportMetric(float64(size), "bytes/round")
	})
}
