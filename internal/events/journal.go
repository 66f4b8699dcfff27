package events

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/troupe-go/troupe/internal/brief"
	"github.com/troupe-go/troupe/telemetry"
)

const (
	journalLength = 100
	mostOffsets   = 20
)

// Journal keeps the latest failures and rebalances. The zero value is empty.
type Journal struct {
	mu                   sync.Mutex
	failures, rebalances []telemetry.Notice
}

// Note keeps an event, if it is a warning, an error or part of a rebalance.
func (j *Journal) Note(source string, e telemetry.Event) {
	switch e.(type) {
	case telemetry.RebalanceStarted, telemetry.Joined, telemetry.Assigned, telemetry.Revoked, telemetry.Lost, telemetry.Left:
		j.keep(&j.rebalances, noticeOf(source, e))
	}
	if e.Kind().Level >= zapcore.WarnLevel {
		j.keep(&j.failures, noticeOf(source, e))
	}
}

// keep puts a repeated failure in the place of the last, so that one partition's cannot push out all others.
func (j *Journal) keep(list *[]telemetry.Notice, n telemetry.Notice) {
	j.mu.Lock()
	defer j.mu.Unlock()
	repeats := func(o telemetry.Notice) bool { return o.Source == n.Source && o.Event == n.Event && o.Place == n.Place }
	if i := slices.IndexFunc(*list, repeats); i >= 0 && list == &j.failures {
		n.Times += (*list)[i].Times
		earlier := slices.DeleteFunc(slices.Clone((*list)[i].Offsets), func(offset int64) bool { return slices.Contains(n.Offsets, offset) })
		n.Offsets = append(earlier, n.Offsets...)
		n.Offsets = n.Offsets[max(0, len(n.Offsets)-mostOffsets):]
		*list = slices.Delete(*list, i, i+1)
	}
	*list = slices.Insert((*list)[:min(len(*list), journalLength-1)], 0, n)
}

// Recent returns up to 100 of each, newest first.
func (j *Journal) Recent() (failures, rebalances []telemetry.Notice) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.failures), slices.Clone(j.rebalances)
}

func noticeOf(source string, e telemetry.Event) telemetry.Notice {
	kind := e.Kind()
	n := telemetry.Notice{At: time.Now(), Source: source, Event: kind.Name, Level: kind.Level, Message: kind.Message, Times: 1}
	switch e := e.(type) {
	case telemetry.Assigned:
		n.Partitions = len(e.Partitions)
	case telemetry.Revoked:
		n.Partitions = len(e.Partitions)
	case telemetry.Lost:
		n.Partitions = len(e.Partitions)
	}
	var detail []string
	values := zapcore.NewMapObjectEncoder()
	for _, f := range fields(e) {
		f.AddTo(values)
		if f.Key == "offset" && f.Integer >= 0 {
			n.Offsets = []int64{f.Integer}
		}
		switch text := fmt.Sprint(values.Fields[f.Key]); f.Key {
		case "event", "stack":
		case "error":
			n.Error = brief.Text(text)
		case "topic", "partition", "path", "addr", "order", "target":
			n.Place = strings.TrimSpace(n.Place + " " + text)
			fallthrough
		default:
			detail = append(detail, f.Key+"="+text)
		}
	}
	n.Detail = brief.Text(strings.Join(detail, " "))
	return n
}
