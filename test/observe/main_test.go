// Package observe_test tests what a consumer shows of itself, and what an operator can do to it.
package observe_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/telemetry/prom"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errBoom = errors.New("boom")

// process is a rig whose consumers share a monitor.
type process struct {
	*rig.Rig
	monitor *troupe.Monitor
	cfg     troupe.Config
}

func on(t *testing.T, c *testcluster.Cluster, partitions, n int) *process {
	p := &process{Rig: rig.New(t, c, partitions), monitor: new(troupe.Monitor)}
	p.Feed(n)
	p.cfg = p.Config()
	p.cfg.Monitor, p.cfg.Logger = p.monitor, zap.NewNop()
	return p
}

// fed returns a process whose partitions hold n records each. The test runs in parallel.
func fed(t *testing.T, partitions, n int) *process {
	t.Parallel()
	return on(t, testcluster.New(t), partitions, n)
}

// virtual runs a test on a fake clock, with the default backoffs.
func virtual(t *testing.T, partitions, n int, test func(*testing.T, *process)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := on(t, testcluster.Virtual(t), partitions, n)
		p.cfg.Failure, p.cfg.Membership, p.cfg.Commit, p.cfg.MetadataInterval = troupe.FailureConfig{}, troupe.MembershipConfig{}, troupe.CommitConfig{}, 0
		test(t, p)
	})
}

func (p *process) run(handler troupe.Handler) *rig.Member { return p.Start(p.cfg, handler) }

func accept(context.Context, troupe.Record) error { return nil }

// at does something to one record of partition 0, and accepts all others.
func at(offset int64, do func() error) troupe.Handler {
	return troupe.Each(func(_ context.Context, r troupe.Record) error {
		if r.Partition == 0 && r.Offset == offset {
			return do()
		}
		return nil
	})
}

func boom() error { return errBoom }

// hang returns a call that blocks until it is freed, or the test ends.
func hang(t *testing.T) (call func() error, free func()) {
	freed := make(chan struct{})
	free = sync.OnceFunc(func() { close(freed) })
	context.AfterFunc(t.Context(), free)
	return func() error { <-freed; return nil }, free
}

// await returns partition 0 once it is as wanted.
func await(t *testing.T, m *rig.Member, what string, wanted func(telemetry.Partition) bool) (found telemetry.Partition) {
	t.Helper()
	rig.Eventually(t, what, func() bool {
		all := m.Snapshot().Partitions
		if len(all) > 0 {
			found = all[0]
		}
		return len(all) > 0 && wanted(found)
	})
	return found
}

func held(p telemetry.Partition) bool { return p.State == telemetry.Held }

func ask(h http.Handler, method, target string, headers ...string) *httptest.ResponseRecorder {
	request, answer := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	h.ServeHTTP(answer, request)
	return answer
}

func get[T any](t *testing.T, h http.Handler, target string) (code int, body T) {
	t.Helper()
	answer := ask(h, http.MethodGet, target)
	rig.Is(t, json.Unmarshal(answer.Body.Bytes(), &body), nil)
	return answer.Code, body
}

// scrape returns the page that Prometheus would get, from a registry that checks everything.
func (p *process) scrape(more ...prometheus.Collector) string {
	p.T.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(append(more, prom.NewCollector(p.monitor))...)
	answer := ask(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), http.MethodGet, "/metrics")
	rig.Equal(p.T, answer.Body.String(), answer.Code, http.StatusOK)
	return strings.NewReplacer(p.Group, "G", p.Topic, "T").Replace(answer.Body.String())
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%s is not in:\n%.20000s", part, text)
		}
	}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Fatalf("%s is in:\n%.20000s", part, text)
		}
	}
}

// program returns a command of a program that only the runs against real Kafka need.
func program(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	testcluster.Real(t)
	ctx, cancel := context.WithTimeout(t.Context(), 2*rig.Patience)
	t.Cleanup(cancel)
	return exec.CommandContext(ctx, name, args...)
}
