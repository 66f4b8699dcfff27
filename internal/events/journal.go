package telemetry

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/troupe-go/troupe/internal/brief"
)

const journalLength = 100

// Notice is an event, put into words.
type Notice struct {
	At time.Time `json:"at"`
	// Source is the name of the consumer or the client.
	Source string `json:"source"`
	// Event, Level and Message are those of its Kind.
	Event   string        `json:"event"`
	Level   zapcore.Level `json:"level"`
	Message string        `json:"message"`
	// Detail is the event's fields, but for its error and its stack.
	Detail string `json:"detail"`
	Error  string `json:"error,omitempty"`
	// Times counts the failures of this kind, at the same place, of which this is the latest.
	Times int `json:"times"`

	place string
}

// Journal keeps the latest failures and rebalances. The zero value is empty.
type Journal struct {
	mu                   sync.Mutex
	failures, rebalances []Notice
}

// Note keeps an event, if it is a warning, an error or part of a rebalance.
func (j *Journal) Note(source string, e Event) {
	switch e.(type) {
	case RebalanceStarted, Joined, Assigned, Revoked, Lost, Left:
		j.keep(&j.rebalances, noticeOf(source, e))
	}
	if e.Kind().Level >= zapcore.WarnLevel {
		j.keep(&j.failures, noticeOf(source, e))
	}
}

// keep puts a repeated failure in the place of the last, so that one partition's cannot push out all others.
func (j *Journal) keep(list *[]Notice, n Notice) {
	j.mu.Lock()
	defer j.mu.Unlock()
	repeats := func(o Notice) bool { return o.Source == n.Source && o.Event == n.Event && o.place == n.place }
	if i := slices.IndexFunc(*list, repeats); i >= 0 && list == &j.failures {
		n.Times += (*list)[i].Times
		*list = slices.Delete(*list, i, i+1)
	}
	*list = slices.Insert((*list)[:min(len(*list), journalLength-1)], 0, n)
}

// Recent returns up to 100 of each, newest first.
func (j *Journal) Recent() (failures, rebalances []Notice) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.failures), slices.Clone(j.rebalances)
}

func noticeOf(source string, e Event) Notice {
	kind := e.Kind()
	n := Notice{At: time.Now(), Source: source, Event: kind.Name, Level: kind.Level, Message: kind.Message, Times: 1}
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
