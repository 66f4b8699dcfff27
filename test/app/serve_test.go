package app_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry/serve"
)

func TestOneHandlerServesAllThatOperatorsNeed(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		app := loadOn(r, "consumers: {billing: {group: g}}\ntasks: {expiry: {}}")
		var sink rig.Sink
		app.Consume("billing", sink.Handler())
		app.Go("expiry", idle)
		open := serve.Handler(t.Context(), app.Monitor(), serve.Options{Authorize: func(*http.Request) error { return nil }})
		expect := func(h http.Handler, method, path string, code int, text string) {
			t.Helper()
			w := httptest.NewRecorder()
			h.ServeHTTP(w, httptest.NewRequest(method, path, nil))
			if w.Code != code || !strings.Contains(w.Body.String(), text) {
				t.Errorf("%s: got %d and %.2000s, want %d and %s", path, w.Code, w.Body, code, text)
			}
		}
		expect(open, "GET", "/readyz", 503, "")
		start(t, app)
		sink.Exactly(t, 2, 10)
		expect(open, "GET", "/readyz", 200, "billing")
		expect(open, "GET", "/livez", 200, "billing")
		expect(open, "GET", "/metrics", 200, `troupe_consumer_up{client="billing",group="g"} 1`)
		expect(open, "GET", "/metrics", 200, "go_goroutines")
		expect(open, "GET", "/", 302, "/troupe/")
		expect(open, "GET", "/troupe/", 200, "<title>")
		var page struct{ Trees []supervisor.Node }
		state := httptest.NewRecorder()
		open.ServeHTTP(state, httptest.NewRequest("GET", "/troupe/state.json", nil))
		rig.Is(t, json.Unmarshal(state.Body.Bytes(), &page), nil)
		rig.Equal(t, "trees", len(page.Trees), 1)
		for _, path := range []string{"client/cluster/metadata", "tasks/expiry", "consumers/billing/member/partitions/" + r.TP(1).String()} {
			rig.Equal(t, path, find(page.Trees[0], path).State, supervisor.StateRunning)
		}
		rig.Equal(t, "killed", app.Kill("app/tasks/expiry"), true)
		synctest.Wait()
		expect(open, "GET", "/troupe/state.json", 200, "the task is being restarted")
		expect(open, "POST", "/operator/pause?consumer=billing", 200, "billing paused")
		expect(serve.Handler(t.Context(), app.Monitor(), serve.Options{}), "POST", "/operator/resume", 403, "")
	})
}
