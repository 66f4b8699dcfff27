package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/troupe-go/troupe/bench/internal/child"
	"github.com/troupe-go/troupe/bench/internal/workload"
)

var (
	troupeTyped      = client{"troupe", "troupe", "typed"}
	franzTyped       = client{"franz-go", "franz", "typed"}
	franzTypedGoJSON = client{"franz-go", "franz", "typed-go-json"}
	troupeByKey      = client{"troupe", "troupe", "by-key"}
	franzByKey       = client{"franz-go", "franz", "by-key"}
	troupePlain      = client{"troupe", "troupe", "each"}
	troupeDeferred   = client{"troupe", "troupe", "deferred"}
)

// daily is a run of the suite of what services do all day. Each of its workloads adds rows to one table.
type daily struct {
	*harness
	clients  []client // those that -clients has chosen
	table    table
	findings []finding
}

type dailyWorkload struct {
	name    string
	measure func(*daily, context.Context) error
}

var dailyWorkloads = []dailyWorkload{
	{"typed", (*daily).typed},
	{"keys", (*daily).byKey},
	{"deferred", (*daily).deferred},
	{"caught-up", (*daily).caughtUp},
	{"dead-letters", (*daily).deadLetters},
}

func dailySuite(ctx context.Context, h *harness) (report, error) {
	clients, clientErr := h.chooseClients(ctx, []client{troupeTyped, franzTyped})
	workloads, err := choose("workload", dailyWorkloads, h.workloads, func(w dailyWorkload) string { return w.name })
	if err = errors.Join(clientErr, err); err != nil {
		return report{}, err
	}
	d := &daily{harness: h, clients: clients, table: table{{"workload", "beside", "measure", "Troupe's", "theirs", "ratio", "target", "verdict"}}}
	for _, w := range workloads {
		if err := w.measure(d, ctx); err != nil {
			return report{}, fmt.Errorf("%s: %w", w.name, err)
		}
	}
	return report{markdown: fmt.Sprintf("%sA figure is the median of %d interleaved runs.\n\n", d.table, h.runs), findings: d.findings}, nil
}

// chosen leaves out the clients that -clients does not name.
func (d *daily) chosen(all ...client) []client {
	return slices.DeleteFunc(all, func(c client) bool {
		return !slices.ContainsFunc(d.clients, func(chosen client) bool { return chosen.name == c.name })
	})
}

// row adds a row to the table, and returns f with its ratio.
func (d *daily) row(f finding, ours, theirs float64) finding {
	f.ratio = ours / theirs
	d.table = append(d.table, append([]string{f.workload, f.beside, f.measure, figure(ours), figure(theirs)}, f.target.judge(f.ratio)...))
	return f
}

// headline adds a row to the table, and to the summary.
func (d *daily) headline(f finding, ours, theirs float64) {
	d.findings = append(d.findings, d.row(f, ours, theirs))
}

// figure shows three significant digits, or nothing for a client that was not run.
func figure(value float64) string {
	if math.IsNaN(value) {
		return ""
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// efficiency returns a client's records per CPU-second.
func efficiency(g *grid, c client) float64 { return 1e9 / g.median(c, cpuColumn) }

// backlog has the chosen ones of these clients read a workload's topic.
func (d *daily) backlog(ctx context.Context, w workload.Workload, partitions int, clients ...client) (*grid, error) {
	if clients = d.chosen(clients...); len(clients) == 0 {
		return new(grid), nil
	}
	topic, err := d.fill(ctx, w, partitions, w.Records)
	if err != nil {
		return nil, err
	}
	return d.compare(ctx, clients, topic)
}

func (d *daily) typed(ctx context.Context) error {
	g, err := d.backlog(ctx, workload.Events, standardPartitions, troupeTyped, franzTyped, franzTypedGoJSON)
	if err != nil {
		return err
	}
	const name = "Typed JSON"
	ours := efficiency(g, troupeTyped)
	d.headline(finding{workload: name, beside: "franz-go with `encoding/json`", measure: perCPUSecond, target: target{least: 3}}, ours, efficiency(g, franzTyped))
	d.headline(finding{workload: name, beside: "franz-go with go-json", measure: perCPUSecond}, ours, efficiency(g, franzTypedGoJSON))
	return nil
}

func (d *daily) byKey(ctx context.Context) error {
	for _, c := range []struct {
		name       string
		partitions int
	}{{"By key, one partition", 1}, {"By key, 12 partitions", standardPartitions}} {
		g, err := d.backlog(ctx, workload.ManyKeys, c.partitions, troupeByKey, franzByKey)
		if err != nil {
			return err
		}
		beside := fmt.Sprintf("franz-go and %d channels", child.Lanes)
		d.headline(finding{workload: c.name, beside: beside, measure: perCPUSecond, target: target{least: 1.5}}, efficiency(g, troupeByKey), efficiency(g, franzByKey))
	}
	return nil
}

func (d *daily) deferred(ctx context.Context) error {
	w := workload.Keyed
	w.Records = 4_000_000
	g, err := d.backlog(ctx, w, 1, troupePlain, troupeDeferred)
	if err != nil {
		return err
	}
	d.headline(finding{workload: "Deferred acks", beside: "Troupe's own `Each`", measure: cpuColumn, target: target{most: 2.5}},
		g.median(troupeDeferred, cpuColumn), g.median(troupePlain, cpuColumn))
	return nil
}
