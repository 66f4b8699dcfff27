package observe_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/deadletter"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/telemetry/operator"
	"github.com/troupe-go/troupe/telemetry/prom/dlqprom"
)

func allow(*http.Request) error { return nil }

func order(t *testing.T, h http.Handler, code int, target string, headers ...string) {
	t.Helper()
	answer := ask(h, http.MethodPost, "/operator/"+target, headers...)
	rig.Equal(t, target+" gave "+answer.Body.String(), answer.Code, code)
}

func TestTheOperatorPausesAndResumesOnlyWhatIsNamed(t *testing.T) {
	p := fed(t, 2, 1)
	m, h := p.run(troupe.Each(accept)), operator.Handler(p.monitor, allow)
	m.CatchUp()
	for _, step := range []struct {
		target string
		paused []bool
	}{
		{"pause?partition=1&topic=" + p.Topic, []bool{false, true}},
		{"pause?consumer=" + p.Group, []bool{true, true}},
		{"resume?partition=1&topic=" + p.Topic, []bool{true, false}},
		{"resume?topic=" + p.Topic, []bool{false, false}},
	} {
		order(t, h, http.StatusOK, step.target)
		s := m.Snapshot().Partitions
		rig.Equal(t, step.target, []bool{s[0].State == telemetry.Paused, s[1].State == telemetry.Paused}, step.paused)
	}
	rig.Equal(t, "the event", rig.Await[telemetry.PauseChanged](m, 1), telemetry.PauseChanged{Paused: true, Partitions: []troupe.TopicPartition{p.TP(1)}})

	p.cfg.Group = p.Name("other")
	p.run(troupe.Each(accept)).CatchUp()
	order(t, h, http.StatusBadRequest, "pause?topic="+p.Topic)
}

func TestARefusedOrderChangesNothing(t *testing.T) {
	p := fed(t, 1, 3)
	m, h := p.run(at(1, boom)), operator.Handler(p.monitor, allow)
	await(t, m, "it is held", held)
	pause, release := "pause?consumer="+p.Group, "release?partition=0&topic="+p.Topic
	sound := release + "&offset=1&action=skip"

	order(t, operator.Handler(p.monitor, nil), http.StatusForbidden, sound)
	order(t, operator.Handler(p.monitor, func(*http.Request) error { return errBoom }), http.StatusForbidden, sound)
	order(t, h, http.StatusForbidden, sound, "Sec-Fetch-Site", "cross-site")
	order(t, h, http.StatusForbidden, sound, "Sec-Fetch-Site", "same-site")
	order(t, h, http.StatusForbidden, sound, "Origin", "https://elsewhere.example")
	rig.Equal(t, "GET", ask(h, http.MethodGet, "/operator/"+sound).Code, http.StatusMethodNotAllowed)
	for code, targets := range map[int][]string{
		http.StatusBadRequest: {
			"pause", pause + "&topics=x", pause + "&topic=", pause + "&partition=0", pause + "&topic=x&partition=-1", pause + "&topic=%zz",
			release + "&offset=1", release + "&action=skip", release + "&offset=1&action=stop", sound + "&offset=2",
		},
		http.StatusNotFound: {"seek", "pause?consumer=nobody", pause + "&topic=x", "pause?partition=4294967296&topic=" + p.Topic},
		http.StatusConflict: {release + "&offset=2&action=skip"},
	} {
		for _, target := range targets {
			order(t, h, code, target)
		}
	}
	asJSON, answer := httptest.NewRequest(http.MethodPost, "/"+pause, strings.NewReader(`{"topic": "x"}`)), httptest.NewRecorder()
	asJSON.Header.Set("Content-Type", "application/json")
	h.ServeHTTP(answer, asJSON)
	rig.Equal(t, "a body that would go unread", answer.Code, http.StatusBadRequest)

	rig.Equal(t, "still held", held(m.Snapshot().Partitions[0]), true)
	order(t, h, http.StatusOK, sound, "Sec-Fetch-Site", "same-origin")
	rig.Equal(t, "skipped", rig.Await[telemetry.RecordSkipped](m, 1).Offset, 1)
}

func (p *process) deadLetters(t *testing.T) *deadletter.Store {
	store, err := deadletter.Open(t.Context(), p.Config(), deadletter.Options{})
	rig.Is(t, err, nil)
	t.Cleanup(func() { _ = store.Close(context.Background()) })
	return store
}

func TestAHeldRecordIsSeenReleasedListedAndReplayed(t *testing.T) {
	p := fed(t, 2, 10)
	broken := p.run(at(4, func() error { panic("no currency") }))
	await(t, broken, "it is held", held)
	contains(t, p.scrape(), `troupe_partition_held_offset{client="G",group="G",partition="0",topic="T"} 4`)

	order(t, operator.Handler(p.monitor, allow), http.StatusOK, "release?partition=0&offset=4&action=dead_letter&topic="+p.Topic)
	broken.CatchUp()
	contains(t, p.scrape(), `troupe_consumer_dead_letters_total{client="G",group="G",topic="T"} 1`)
	lacks(t, p.scrape(), "held_offset", `state="held"`)
	broken.Close()

	store := p.deadLetters(t)
	for entry, err := range store.Entries(t.Context(), deadletter.Filter{}) {
		rig.Is(t, err, nil)
		rig.Equal(t, "the entry", entry.Error, "panic: no currency")
	}
	contains(t, p.scrape(dlqprom.NewCollector(store)), `troupe_dead_letter_open_entries{topic="G.troupe.dlq"} 1`)

	var fixed rig.Sink
	p.run(fixed.Handler())
	_, err := store.Replay(t.Context(), deadletter.Filter{})
	rig.Is(t, err, nil)
	rig.Equal(t, "replayed", string(fixed.WaitLen(t, 1)[0].Value), "0/4")
	contains(t, p.scrape(dlqprom.NewCollector(store)), `troupe_dead_letter_replayed_total{topic="G.troupe.dlq"} 1`)
}
