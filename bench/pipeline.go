package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe/bench/internal/child"
	"github.com/troupe-go/troupe/bench/internal/workload"
)

var (
	troupePipeline = client{"troupe", "troupe", "pipeline"}
	franzPipeline  = client{"franz-go", "franz", "pipeline"}
)

// pipelineSuite copies a topic exactly once, with each client's defaults.
func pipelineSuite(ctx context.Context, h *harness) (report, error) {
	clients, clientErr := h.chooseClients(ctx, []client{troupePipeline, franzPipeline})
	workloads, err := choose("workload", []workload.Workload{workload.Small, workload.Headers, workload.LZ4}, h.workloads,
		func(w workload.Workload) string { return w.Name })
	if err = errors.Join(clientErr, err); err != nil {
		return report{}, err
	}
	var cpu, rate, rss grid
	for _, w := range workloads {
		topic, err := h.fill(ctx, w, standardPartitions, w.Records/3)
		if err != nil {
			return report{}, err
		}
		for run := -1; run < h.runs; run++ { // the first read of a topic is slow, whoever makes it
			for _, c := range clients {
				result, err := h.copyTopic(ctx, c, topic)
				if err != nil {
					return report{}, fmt.Errorf("%s on %s: %w", c.name, w.Name, err)
				}
				if records := float64(topic.Total()); run >= 0 {
					cpu.add(c, w.Name, float64(result.CPU)/records)
					rate.add(c, w.Name, records/result.Elapsed.Seconds()/1e6)
					rss.add(c, w.Name, mebibytes(result.PeakRSS))
				}
			}
		}
	}
	markdown := fmt.Sprintf("Each client copies %d partitions to another topic in transactions, and writes snappy. "+
		"franz-go uses `GroupTransactSession`. A cell is the median of %d interleaved runs, with half their range.\n\n%s%s%s", standardPartitions, h.runs,
		cpu.table("CPU ns per record", "%.0f"), rate.table("million records per second", "%.2f"), rss.table("peak RSS, MiB", "%.0f"))
	var findings []finding
	if slices.Contains(clients, troupePipeline) && slices.Contains(clients, franzPipeline) {
		targets := table{{"target", "measured", "verdict"}}
		for _, w := range workloads {
			gain, least := cpu.median(franzPipeline, w.Name)/cpu.median(troupePipeline, w.Name), 1.5
			if w.Name == workload.LZ4.Name { // the codecs are half of the cost
				least = 1.4
			}
			lead := rate.median(troupePipeline, w.Name) / rate.median(franzPipeline, w.Name)
			targets = append(targets,
				[]string{fmt.Sprintf("%s: %gx franz-go's records per CPU-second", w.Name, least), fmt.Sprintf("%.2fx", gain), verdict(gain >= least)},
				[]string{w.Name + ": ahead of it in records per second", fmt.Sprintf("%.2fx", lead), verdict(lead >= 1)})
			findings = append(findings, finding{"Exactly-once pipeline on `" + w.Name + "`", "franz-go", perCPUSecond, gain, target{least: least}})
		}
		markdown += targets.String()
	}
	return report{markdown: markdown, findings: findings}, nil
}

// copyTopic runs a pipeline into a topic of its own, and checks what that holds afterwards.
func (h *harness) copyTopic(ctx context.Context, c client, topic workload.Topic) (result child.Result, err error) {
	job := jobFor(topic)
	reader, err := kgo.NewClient(kgo.SeedBrokers(h.brokers...), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err != nil {
		return result, err
	}
	defer reader.Close()
	admin := kadm.NewClient(reader)
	if _, err := admin.CreateTopic(ctx, int32(topic.Partitions), 1, map[string]*string{"min.insync.replicas": new("1"), "retention.ms": new("-1")}, job.Output()); err != nil {
		return result, err
	}
	defer func() { _, _ = admin.DeleteTopic(context.WithoutCancel(ctx), job.Output()) }()
	if result, err = h.execute(ctx, c, job); err != nil {
		return result, err
	}
	return result, errors.Join(checkTotals(topic, result.Totals), checkCopy(ctx, reader, job.Output(), topic))
}

func checkCopy(ctx context.Context, reader *kgo.Client, output string, source workload.Topic) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	ends, err := kadm.NewClient(reader).ListEndOffsets(ctx, output)
	if err := errors.Join(err, ends.Error()); err != nil {
		return err
	}
	var unread, records, valueBytes int64
	ends.Each(func(end kadm.ListedOffset) { unread += end.Offset }) // nothing was aborted, so every offset is seen
	for reader.AddConsumeTopics(output); unread > 0; {
		fetches := reader.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("reading the output, with %d offsets to go: %w", unread, err)
		}
		fetches.EachRecord(func(r *kgo.Record) {
			if unread--; !r.Attrs.IsControl() {
				records, valueBytes = records+1, valueBytes+int64(len(r.Value))
			}
		})
	}
	if records != source.Total() || valueBytes != records*int64(source.ValueBytes) {
		return fmt.Errorf("%d records gave %d, with %d bytes of values", source.Total(), records, valueBytes)
	}
	return nil
}
