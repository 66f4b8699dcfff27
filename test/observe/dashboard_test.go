package observe_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/telemetry/dashboard"
	"github.com/troupe-go/troupe/telemetry/health"
)

var screenshots = flag.String("screenshots", "", "a `directory` for pictures of the dashboard")

type page struct {
	Rows []struct {
		Partition int
		Trend     struct{ Lag, Rate []float64 }
	}
	Matching, Pages      int
	Failures, Rebalances []telemetry.Notice
}

func TestTheDashboardPagesPartitionsWithTroubleFirstAndKeepsTheirPast(t *testing.T) {
	virtual(t, 60, 0, func(t *testing.T, p *process) {
		h := dashboard.Handler(t.Context(), p.monitor, health.Options{})
		p.run(troupe.Each(func(_ context.Context, r troupe.Record) error {
			if r.Partition == 41 && r.Offset == 4 {
				return errBoom
			}
			return nil
		}))
		time.Sleep(5*time.Minute + time.Second)
		p.Feed(10)
		time.Sleep(time.Minute)

		_, s := get[page](t, h, "/troupe/state.json")
		stuck := s.Rows[0]
		rig.Equal(t, "rows, pages, the first, samples", []int{len(s.Rows), s.Pages, stuck.Partition, len(stuck.Trend.Lag)}, []int{25, 3, 41, 150})
		rig.Equal(t, "its lag then and now, and a neighbour's peak rate", []float64{stuck.Trend.Lag[0], stuck.Trend.Lag[149], slices.Max(s.Rows[1].Trend.Rate)}, []float64{0, 6, 5})
		if len(s.Failures) != 2 || s.Failures[0].Event != "partition_held" || s.Failures[0].Times < 3 || s.Rebalances[0].Event != "assigned" {
			t.Fatalf("want repeats folded, and the newest first: %+v %+v", s.Failures, s.Rebalances)
		}
		for query, rows := range map[string]int{"filter=HELD": 1, "filter=" + p.Topic + "-4": 1, "filter=nothing": 0, "page=99": 10, "page=-1": 25, "page=x": 25} {
			_, s = get[page](t, h, "/state.json?"+query)
			rig.Equal(t, query, len(s.Rows), rows)
		}
		lacks(t, ask(h, http.MethodGet, "/state.json").Body.String(), string(testcluster.Value(41, 4)))
	})
}

func TestTheDashboardIsReadOnlyAndServesOnlyItself(t *testing.T) {
	h := dashboard.Handler(t.Context(), new(troupe.Monitor), health.Options{})
	for target, code := range map[string]int{"/": 200, "/a/b/": 200, "/a/page.js": 200, "/state.json": 200, "/dashboard.go": 404, "/a/..": 400} {
		answer := ask(h, http.MethodGet, target)
		rig.Equal(t, target, answer.Code, code)
		contains(t, answer.Header().Get("Content-Security-Policy"), "default-src 'none'")
		lacks(t, answer.Header().Get("Content-Security-Policy"), "unsafe")
		rig.Equal(t, "POST", ask(h, http.MethodPost, target).Code, http.StatusMethodNotAllowed)
	}
}

// render returns the page as Chromium has drawn it, and fails the test if its console has anything to say.
func render(t *testing.T, url, size string) string {
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--user-data-dir=" + t.TempDir(), "--enable-logging=stderr", "--virtual-time-budget=1500", "--window-size=" + size, "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	if *screenshots != "" {
		args = append(args, "--screenshot="+filepath.Join(*screenshots, size+".png"))
	}
	var log strings.Builder
	cmd := program(t, "chromium", append(args, url)...)
	cmd.Stderr = &log
	dom, err := cmd.Output()
	rig.Is(t, err, nil)
	lacks(t, log.String(), ":CONSOLE")
	return string(dom)
}

func TestChromiumDrawsAThousandPartitionsAndShowsHostileTextAsText(t *testing.T) {
	testcluster.Real(t)
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1000, "orders")) // which a real cluster would be slow to create
	rig.Is(t, err, nil)
	defer broker.Close()
	const markup = `</p><script>document.title="broken"</script><img src=x onerror=alert(1)>`
	monitor := new(troupe.Monitor)
	server := httptest.NewServer(dashboard.Handler(t.Context(), monitor, health.Options{}))
	defer server.Close()

	cfg := troupe.Config{Brokers: broker.ListenAddrs(), Monitor: monitor, Group: "<b>billing</b>", Topics: []string{"orders"}, StartAt: troupe.Earliest}
	cfg.Client, err = troupe.Connect(t.Context(), cfg)
	rig.Is(t, err, nil)
	defer cfg.Client.Close(t.Context())
	for _, partition := range []int32{3, 617} {
		_, err = cfg.Client.SendSync(t.Context(), troupe.To("orders").Partition(partition), make([]troupe.Message, 10)...)
		rig.Is(t, err, nil)
	}
	cfg.Logger = zap.NewNop()
	_, err = troupe.Start(t.Context(), cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
		if r.Partition == 617 && r.Offset == 4 {
			panic(errors.New(markup + "\u202e reversed \xff\n" + strings.Repeat("W", 1<<20)))
		}
		return nil
	}))
	rig.Is(t, err, nil)
	rig.Eventually(t, "it is held", func() bool { return slices.ContainsFunc(monitor.Consumers()[0].Snapshot().Partitions, held) })

	dom := render(t, server.URL+"/troupe/", "1360,1500")
	contains(t, dom, "<title>Troupe: failing</title>", "<b class=\"\">orders-617</b> at offset <b class=\"\">4</b>", "&lt;script&gt;", "&lt;b&gt;billing", "992 more", "page 1 of 40")
	lacks(t, dom, "<script>", "<img src=x", `<img src="x"`, "<b>billing")
	rig.Equal(t, "cells, rows, under 300 KB", fmt.Sprint(strings.Count(dom, "data-name="), strings.Count(dom, `<td class="name"`), len(dom) < 300_000), "1000 25 true")

	dom = render(t, server.URL+"/troupe/?filter=orders-617", "500,1100")
	rig.Equal(t, "rows", strings.Count(dom, `<td class="name"`), 1)
}
