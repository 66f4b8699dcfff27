package sim_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/state"
)

func (w *world) encode(f firing) []byte {
	text, err := json.Marshal(f)
	if err != nil {
		w.complain("encoding a timer's output: %v", err)
	}
	return text
}

func sameCall(a, b counted) bool { return a.Call == b.Call }

// readState returns what the state topic has of each key, and how many timers are set.
func (w *world) readState() (states map[string][]counted, timers int) {
	latest := map[string][]byte{}
	for _, r := range w.read(stateTopic) {
		record := &troupe.Record{Key: r.Key, Value: r.Value}
		if key := state.KeyOf(record); key != nil {
			value, err := state.ValueOf(record, nil)
			if err != nil {
				w.complain("%s: %v", placeOf(r).encode(), err)
			}
			latest[string(key)] = value
		}
	}
	states = map[string][]counted{}
	for key, stored := range latest {
		var records []counted
		v, err := state.DecodeValue(stored)
		if v.State != nil {
			err = json.Unmarshal(v.State, &records)
			states[key] = records
		}
		if err != nil {
			w.complain("the state of %s: %v", key, err)
		}
		timers += len(v.Timers)
	}
	return states, timers
}

// stateSettled reports whether every timer has fired, and the members' stores have what the state topic has.
func (w *world) stateSettled() bool {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	scanned := map[string][]counted{}
	for _, m := range w.running() {
		for e, err := range m.actors.Scan(ctx) {
			if err != nil {
				return false
			}
			scanned[string(e.Key)] = e.State
		}
	}
	committed, timers := w.readState()
	same := maps.EqualFunc(scanned, committed, func(a, b []counted) bool { return slices.EqualFunc(a, b, sameCall) })
	if timers > 0 || !same {
		w.remark("", func() string {
			return fmt.Sprintf("%d timers are set; the stores match the state topic: %v", timers, same)
		})
	}
	return timers == 0 && same
}

// judgeState checks that each key's state, after the sessions that it has closed, is a replay of its committed records
// but for the dead letters, and that each timer's output is there once.
func (w *world) judgeState() {
	states, _ := w.readState()
	firings := map[string][]firing{}
	for _, r := range w.read(timerOutput) {
		var f firing
		if err := json.Unmarshal(r.Value, &f); err != nil {
			w.complain("%s: %v", placeOf(r).encode(), err)
		}
		firings[string(r.Key)] = append(firings[string(r.Key)], f)
		w.counts["timers fired"]++
	}
	letters := map[origin]int{}
	for _, r := range w.read(deadLetters) {
		letters[w.entryOf(r)]++
	}
	replays := map[string][]origin{}
	for _, topic := range w.topics() {
		for _, r := range w.read(topic) {
			switch o := placeOf(r); letters[o] {
			case 0:
				replays[string(r.Key)] = append(replays[string(r.Key)], o)
			case 1:
			default:
				w.complain("%s has %d dead letters", o.encode(), letters[o])
			}
		}
	}
	for partition := range w.Partitions {
		for _, first := range []byte(inputKeys) {
			key := string([]byte{first, byte('0' + partition)})
			// Each list of records is what the state was at some time.
			lists := [][]counted{states[key]}
			if keepsSessions([]byte(key)) {
				lists = append(w.judgeSessions(key, firings[key]), states[key])
			} else {
				w.judgeTimers(key, states[key], firings[key])
			}
			w.judgeReplay(key, slices.Concat(lists...), replays[key])
			w.judgeReads(key, lists)
		}
	}
}

// judgeReplay wants each topic's records in order, unless they may have gone through a retry topic.
func (w *world) judgeReplay(key string, records []counted, replay []origin) {
	var got, want []string
	for _, r := range records {
		got = append(got, r.Origin)
	}
	for _, o := range replay {
		want = append(want, string(o.encode()))
	}
	slices.SortStableFunc(got, func(a, b string) int { return int(a[0]) - int(b[0]) }) // by topic
	if w.RetryTopic {
		slices.Sort(got)
		slices.Sort(want)
	}
	if !slices.Equal(got, want) {
		w.complain("key %s has counted %v, and a replay of its committed input gives %v", key, got, want)
	}
}

// judgeTimers wants one firing for each record, and none early.
func (w *world) judgeTimers(key string, records []counted, firings []firing) {
	due := map[string]time.Time{}
	for _, r := range records {
		due[r.Origin] = r.Stamped.Add(timerDelay)
	}
	for _, f := range firings {
		if at, set := due[f.Name]; !set || f.At.Before(at) {
			w.complain("timer %s of key %s fired twice, early, or without being set", f.Name, key)
		}
		delete(due, f.Name)
	}
	for name := range due {
		w.complain("timer %s of key %s never fired", name, key)
	}
}

// judgeSessions checks each timer's place among its key's records, and returns the sessions.
func (w *world) judgeSessions(key string, firings []firing) (sessions [][]counted) {
	// A record may take this long from its timestamp to the member that waits for it, where nothing holds it up.
	const transit = 600 * time.Millisecond
	prompt := !w.Network && !w.Moves && !w.Kills && !w.Aborts && !w.RetryTopic && !w.Joined && !w.Pauses
	var due time.Time
	for _, f := range firings {
		for i, r := range f.Session {
			switch {
			case i > 0 && !r.Stamped.Before(due):
				w.complain("key %s got %s before a timer that was due earlier", key, r.Origin)
			case i == 0 && prompt && r.Stamped.Add(transit).Before(due):
				w.complain("the timer of key %s fired before %s, which would have renewed it", key, r.Origin)
			}
			due = r.Stamped.Add(timerDelay)
		}
		if len(f.Session) == 0 || f.At.Before(due) {
			w.complain("the timer of key %s fired twice, or early", key)
		}
		sessions = append(sessions, f.Session)
	}
	return sessions
}

// judgeReads wants each read to be a state that was committed.
func (w *world) judgeReads(key string, lists [][]counted) {
	for _, read := range w.reads[key] {
		begins := func(list []counted) bool {
			return len(list) >= len(read) && slices.EqualFunc(list[:len(read)], read, sameCall)
		}
		if !slices.ContainsFunc(lists, begins) {
			w.complain("a read of key %s gave %v, which was never committed", key, read)
		}
	}
}
