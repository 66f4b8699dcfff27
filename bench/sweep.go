package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe/bench/internal/child"
	"github.com/troupe-go/troupe/bench/internal/workload"
)

const (
	linkDelay = 20 * time.Millisecond
	// closeEnough is the least share of franz-go's speed that a case may have.
	closeEnough = 0.9
)

// sweepCase is one job for Troupe and for franz-go. By default they read 12 partitions with Each and with a poll loop.
type sweepCase struct {
	name string
	workload.Workload
	partitions   int
	ours, theirs string // tasks
	sendAs       string // if set, the records are sent, in this codec
	slowLink     bool
}

func uncompressed(name, about string, valueBytes, perBatch int, records int64) workload.Workload {
	return workload.Workload{Name: name, About: about, ValueBytes: valueBytes, Codec: kgo.NoCompression(), PerBatch: []int{perBatch}, Records: records}
}

func sweepCases() []sweepCase {
	like := func(w workload.Workload, about string, records int64) workload.Workload {
		w.About, w.Records = about, records
		return w
	}
	minute, large := uncompressed("10b", "10 B", 10, 900, 12_000_000), uncompressed("100kb", "100 KB", 100_000, 1, 12_000)
	huge := uncompressed("5mb", "5 MB", 5_000_000, 1, 240)
	gzip, single, bulk := like(workload.LZ4, "1 KB, gzip", 200_000), like(workload.LZ4, "1 KB, lz4, one to a batch", 400_000), like(workload.Zstd, "1 KB, zstd, 4 MB batches", 600_000)
	gzip.Name, gzip.Codec = "gzip", kgo.GzipCompression()
	single.Name, single.PerBatch = "single", []int{1}
	bulk.Name, bulk.PerBatch = "bulk", []int{4000}
	skewed, transactional := like(workload.Small, "100 B, in 2 of 1,000 partitions", 4_000_000), like(workload.Small, "100 B in transactions, a tenth aborted", 2_000_000)
	skewed.Name, skewed.Empty = "skewed", 998
	transactional.Name, transactional.Transactional = "transactional", true
	largeEvents := like(workload.Events, "3 KB, decoded as JSON", 30_000)
	largeEvents.Name, largeEvents.ValueBytes, largeEvents.PerBatch = "large-events", 3000, []int{20}
	return []sweepCase{
		{name: "10b", Workload: minute},
		{name: "100kb", Workload: large},
		{name: "5mb", Workload: huge},
		{name: "gzip", Workload: gzip},
		{name: "single", Workload: single},
		{name: "bulk", Workload: bulk},
		{name: "few", Workload: like(workload.Small, "100 B, 1,776 records in all", 1776)},
		{name: "tenfold", Workload: like(workload.Zstd, "`zstd` at ten times its size", 10*workload.Zstd.Records)},
		{name: "one", Workload: like(workload.Small, "100 B, one partition", 4_000_000), partitions: 1},
		{name: "skewed", Workload: skewed, partitions: 2},
		{name: "transactional", Workload: transactional},
		{name: "far", Workload: like(workload.Small, "100 B, 20 ms away", workload.Small.Records), slowLink: true},
		{name: "far-lz4", Workload: like(workload.LZ4, "1 KB, lz4, 20 ms away", workload.LZ4.Records), slowLink: true},
		{name: "far-one", Workload: like(workload.Small, "100 B, one partition, 20 ms away", 500_000), partitions: 1, slowLink: true},
		{name: "actors", Workload: like(workload.Small, "100 B, through `Actors`", workload.Small.Records), ours: "actors"},
		{name: "typed", Workload: like(workload.Headers, "200 B, decoded as JSON", 250_000), ours: "typed", theirs: "typed"},
		{name: "typed-3kb", Workload: largeEvents, ours: "typed", theirs: "typed"},
		{name: "stream", Workload: like(workload.Small, "100 B, through `Stream`", 4_000_000), partitions: 1, ours: "stream", theirs: "stream"},

		{name: "send-10b", Workload: like(minute, "10 B", 3_000_000), sendAs: "snappy"},
		{name: "send-100kb", Workload: like(large, "100 KB", 4000), sendAs: "snappy"},
		{name: "send-5mb", Workload: like(huge, "5 MB", 80), sendAs: "snappy"},
		{name: "send-gzip", Workload: like(gzip, "1 KB, gzip", 80_000), sendAs: "gzip"},
		{name: "send-keyed", Workload: like(workload.Keyed, "100 B with keys", 2_000_000), sendAs: "snappy"},
		{name: "send-wide", Workload: like(workload.Keyed, "100 B with keys, 200 partitions", 2_000_000), partitions: 200, sendAs: "snappy"},
		{name: "send-far", Workload: like(workload.Keyed, "100 B with keys, 20 ms away", 2_000_000), sendAs: "snappy", slowLink: true},
	}
}

// sweepSuite sets Troupe beside franz-go on shapes and interfaces that the other suites leave out.
func sweepSuite(ctx context.Context, h *harness) (report, error) {
	cases, err := choose("workload", sweepCases(), h.workloads, func(c sweepCase) string { return c.name })
	if err != nil {
		return report{}, err
	}
	clients, err := h.chooseClients(ctx, []client{{name: "troupe", program: "troupe"}, {name: "franz-go", program: "franz"}})
	if err != nil {
		return report{}, err
	}
	link, err := slowLink(linkDelay)
	if err != nil {
		return report{}, err
	}
	defer link.Close()
	t := table{{"case", "CPU ns per record", "records per CPU-second", "records per second", "peak RSS, MiB", "at most 10% behind"}}
	lifecycle := table{{"case", "ms to the first record", "ms to stop"}}
	for _, c := range cases {
		via := ""
		if c.slowLink {
			via = link.Addr().String()
		}
		g, err := h.sweep(ctx, c, clients, via)
		if err != nil {
			return report{}, fmt.Errorf("%s: %w", c.name, err)
		}
		ours, theirs := clients[0], clients[len(clients)-1]
		both := func(column string) string {
			return fmt.Sprintf("%.0f / %.0f", g.median(ours, column), g.median(theirs, column))
		}
		cpu, rate := g.median(theirs, cpuColumn)/g.median(ours, cpuColumn), g.median(ours, rateColumn)/g.median(theirs, rateColumn)
		about := "read " + c.About
		if c.sendAs != "" {
			about = "send " + c.About
		}
		t = append(t, []string{about, both(cpuColumn), fmt.Sprintf("%.2fx", cpu), fmt.Sprintf("%.2fx", rate), both("rss"), verdict(min(cpu, rate) >= closeEnough)})
		if c.name == "few" || c.name == "skewed" || c.name == "far" {
			lifecycle = append(lifecycle, []string{about, both("start"), both("stop")})
		}
		log.Print(t[len(t)-1])
	}
	return report{markdown: fmt.Sprintf("A pair is Troupe's figure and then franz-go's, and a ratio is Troupe's over franz-go's. Each is the median of %d interleaved runs. "+
		"Unless a case says otherwise, it has %d partitions, reads uncompressed records through `Each`, or sends snappy. The distance is a round trip's.\n\n%s%s",
		h.runs, standardPartitions, t, lifecycle)}, nil
}

func (h *harness) sweep(ctx context.Context, c sweepCase, clients []client, via string) (*grid, error) {
	partitions := cmp.Or(c.partitions, standardPartitions)
	var once func(client) (result child.Result, records int64, err error)
	if c.sendAs != "" {
		job := child.Job{Via: via, Partitions: partitions, Sending: h.sending(c.Workload, c.Records, c.sendAs)}
		once = func(by client) (child.Result, int64, error) {
			by.task = "produce"
			result, err := h.send(ctx, by, job)
			return result, job.Sending.Records, err
		}
	} else {
		topic, err := h.fill(ctx, c.Workload, partitions, c.Records)
		if err != nil {
			return nil, err
		}
		once = func(by client) (child.Result, int64, error) {
			if by.task = cmp.Or(c.theirs, franz.task); by.isTroupe() {
				by.task = cmp.Or(c.ours, troupeEach.task)
			}
			job := jobFor(topic)
			job.Via = via
			result, err := h.read(ctx, by, job, topic)
			return result, topic.Total(), err
		}
	}
	// The first run is slow, whoever makes it.
	if _, _, err := once(clients[0]); err != nil {
		return nil, err
	}
	g := new(grid)
	for range h.runs {
		for _, by := range clients {
			result, records, err := once(by)
			if err != nil {
				return nil, err
			}
			g.add(by, cpuColumn, float64(result.CPU)/float64(records))
			g.add(by, rateColumn, float64(records)/result.Elapsed.Seconds())
			g.add(by, "rss", mebibytes(result.PeakRSS))
			g.add(by, "start", result.Start.Seconds()*1e3)
			g.add(by, "stop", result.Stop.Seconds()*1e3)
		}
	}
	return g, nil
}
