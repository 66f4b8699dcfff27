package main

import (
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/troupe-go/troupe/bench/internal/child"
	"github.com/troupe-go/troupe/bench/internal/workload"
)

const standardPartitions = 12

// slowPeerRecords sizes a smaller topic, which still costs the slow peers about as much CPU as the fastest client.
func slowPeerRecords(w workload.Workload) int64 { return max(w.Records/8, 250_000) }

var (
	troupeEach         = client{"troupe-each", "troupe", "each"}
	troupeBatches      = client{"troupe-batches", "troupe", "batches"}
	troupeEachReuse    = client{"troupe-each-reuse", "troupe", "each-reuse"}
	troupeBatchesReuse = client{"troupe-batches-reuse", "troupe", "batches-reuse"}
	franz              = client{"franz-go", "franz", "consume"}
	franzPools         = client{"franz-go-pools", "franz", "consume-pools"}
	java               = client{"java", "java", "consume"}

	slowPeers = []client{{"sarama", "sarama", "consume"}, {"kafka-go", "kafkago", "consume"}, {"confluent", "confluent", "consume"}}
	consumers = append([]client{troupeEach, troupeBatches, troupeEachReuse, troupeBatchesReuse, franz, franzPools, java}, slowPeers...)

	standardWorkloads = []workload.Workload{workload.Small, workload.Tiny, workload.Headers, workload.LZ4, workload.Zstd}
)

// consumeResults holds each client's CPU ns per record, millions of records per second, and peak RSS in MiB.
type consumeResults struct{ cpu, rate, rss *grid }

func consumeSuite(ctx context.Context, h *harness) (report, error) {
	workloads, err := choose("workload", standardWorkloads, h.workloads, func(w workload.Workload) string { return w.Name })
	if err != nil {
		return report{}, err
	}
	clients, err := h.chooseClients(ctx, consumers)
	if err != nil {
		return report{}, err
	}
	results := consumeResults{new(grid), new(grid), new(grid)}
	shapes := table{{"workload", "records", "millions read", "by sarama, kafka-go, confluent"}}
	millions := func(records int64) string { return fmt.Sprintf("%.3g", float64(records)*h.scale/1e6) }
	for _, w := range workloads {
		if err := results.measure(ctx, h, w, clients); err != nil {
			return report{}, err
		}
		shapes = append(shapes, []string{w.Name, w.About, millions(w.Records), millions(slowPeerRecords(w))})
	}
	return report{
		markdown: shapes.String() +
			fmt.Sprintf("Topics have %d partitions. A cell is the median of %d interleaved runs, with half their range. "+
				"Records per second leave out the wait to join the group.\n\n", standardPartitions, h.runs) +
			results.cpu.table("CPU ns per record", "%.0f").String() +
			results.rate.table("million records per second", "%.2f").String() +
			results.rss.table("peak RSS, MiB", "%.0f").String() +
			results.ratios().String() +
			results.targets().String(),
		findings: results.findings(),
		chart:    barChart("Million records per CPU-second of the client (more is better)", results.cpu, func(ns float64) float64 { return 1e3 / ns }),
	}, nil
}

// measure runs every client once before any runs again, so that a slow spell of the machine falls on all alike.
func (r consumeResults) measure(ctx context.Context, h *harness, w workload.Workload, clients []client) error {
	topics := map[int64]workload.Topic{}
	size := func(c client) int64 {
		if slices.Contains(slowPeers, c) {
			return slowPeerRecords(w)
		}
		return w.Records
	}
	for _, c := range clients {
		if _, filled := topics[size(c)]; !filled {
			topic, err := h.fill(ctx, w, standardPartitions, size(c))
			if err != nil {
				return err
			}
			topics[size(c)] = topic
		}
	}
	// The first read of a topic is slow, whoever makes it: the broker and the machine's memory are cold.
	if _, err := h.execute(ctx, clients[0], jobFor(topics[size(clients[0])])); err != nil {
		return err
	}
	for run := range h.runs {
		for _, c := range clients {
			topic := topics[size(c)]
			result, err := h.read(ctx, c, jobFor(topic), topic)
			if err != nil {
				return err
			}
			records := float64(topic.Total())
			r.cpu.add(c, w.Name, float64(result.CPU)/records)
			r.rate.add(c, w.Name, records/result.Elapsed.Seconds()/1e6)
			r.rss.add(c, w.Name, mebibytes(result.PeakRSS))
			log.Printf("%-7s run %d  %-20s %5.0f ns/record  %.2f s CPU  %.2f s", w.Name, run+1, c.name,
				float64(result.CPU)/records, result.CPU.Seconds(), result.Elapsed.Seconds())
		}
	}
	return nil
}

func checkTotals(topic workload.Topic, got []child.Totals) error {
	_, headerBytes := topic.Lookup()
	n := topic.PerPartition
	want := child.Totals{Records: n, ValueBytes: n * int64(topic.ValueBytes), HeaderBytes: n * int64(headerBytes)}
	if !slices.Equal(got, slices.Repeat([]child.Totals{want}, topic.Partitions)) {
		return fmt.Errorf("each of %d partitions holds %+v, but the handler saw %+v", topic.Partitions, want, got)
	}
	return nil
}
