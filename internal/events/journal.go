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

const journalLength = 100

// placed is a notice with the partition, actor or broker that it is about.
type placed struct {
	telemetry.Notice
	place string
}

// Journal keeps the latest failures and rebalances. The zero value is empty.
type Journal struct {
	mu                   sync.Mutex
	failures, rebalances []placed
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
func (j *Journal) keep(list *[]placed, n placed) {
	j.mu.Lock()
	defer j.mu.Unlock()
	repeats := func(o placed) bool { return o.Source == n.Source && o.Event == n.Event && o.place == n.place }
	if i := slices.IndexFunc(*list, repeats); i >= 0 && list == &j.failures {
		n.Times += (*list)[i].Times
		*list = slices.Delete(*list, i, i+1)
	}
	*list = slices.Insert((*list)[:min(len(*list), journalLength-1)], 0, n)
}

// Recent returns up to 100 of each, newest first.
func (j *Journal) Recent() (failures, rebalances []telemetry.Notice) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return notices(j.failures), notices(j.rebalances)
}

func notices(list []placed) (all []telemetry.Notice) {
	for _, n := range list {
		all = append(all, n.Notice)
	}
	return all
}

func noticeOf(source string, e telemetry.Event) placed {
	kind := e.Kind()
	n := placed{Notice: telemetry.Notice{At: time.Now(), Source: source, Event: kind.Name, Level: kind.Level, Message: kind.Message, Times: 1}}
	var detail []string
	values := zapcore.NewMapObjectEncoder()
	for _, f := range fields(e) {
		f.AddTo(values)
		switch text := fmt.Sprint(values.Fields[f.Key]); f.Key {
		case "event", "stack":
		case "error":
			n.Error = brief.Text(text)
		case "topic", "partition", "path", "addr":
			n.place += " " + text
			fallthrough
		default:
			detail = append(detail, f.Key+"="+text)
		}
	}
	n.Detail = brief.Text(strings.Join(detail, " "))
	return n
}
