package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	mathrand "math/rand/v2"
	"slices"
	"time"

	"github.com/troupe-go/troupe/bench/internal/child"
	"github.com/troupe-go/troupe/bench/internal/workload"
)

const (
	defaultLinger = 5 * time.Millisecond // Troupe's
	// sampleBytes is above any batch's size, so that no codec finds a record repeated.
	sampleBytes = 4 << 20
	// sameSize is how much larger Troupe's bytes may be and still count as the same size.
	sameSize = 1.02
)

type produceCase struct {
	workload.Workload
	codec  string
	target target // for Troupe's records per CPU-second over franz-go's
}

var (
	troupeProducer = client{"troupe", "troupe", "produce"}
	franzProducer  = client{"franz-go", "franz", "produce"}
	produceCases   = []produceCase{
		{workload.Small, "none", target{least: 2}},
		{workload.Headers, "snappy", target{}},
		{workload.LZ4, "lz4", target{least: 1.25}},
		{workload.Zstd, "zstd", target{least: 1.05}},
	}
)

func produceSuite(ctx context.Context, h *harness) (report, error) {
	cases, err := choose("workload", produceCases, h.workloads, func(c produceCase) string { return c.Name })
	if err != nil {
		return report{}, err
	}
	clients, err := h.chooseClients(ctx, []client{troupeProducer, franzProducer})
	if err != nil {
		return report{}, err
	}
	var cpu, rate, size, rss grid
	targets := table{{"workload", "codec", "records per CPU-second over franz-go's", "target", "verdict", "bytes over franz-go's", "target", "verdict"}}
	var findings []finding
	for _, w := range cases {
		// Half of the consume suite's records, since kfake keeps them all in memory.
		sending := h.sending(w.Workload, w.Records/2, w.codec)
		records := float64(sending.Records)
		for run := range h.runs {
			for _, c := range clients {
				result, err := h.send(ctx, c, child.Job{Partitions: standardPartitions, Sending: sending})
				if err != nil {
					return report{}, err
				}
				cpu.add(c, w.Name, float64(result.CPU)/records)
				rate.add(c, w.Name, records/result.Elapsed.Seconds()/1e6)
				size.add(c, w.Name, float64(result.Written)/records)
				rss.add(c, w.Name, mebibytes(result.PeakRSS))
				log.Printf("%-7s run %d  %-20s %5.0f ns/record", w.Name, run+1, c.name, float64(result.CPU)/records)
			}
		}
		if slices.Contains(clients, troupeProducer) && slices.Contains(clients, franzProducer) {
			gain := cpu.median(franzProducer, w.Name) / cpu.median(troupeProducer, w.Name)
			bytes := size.median(troupeProducer, w.Name) / size.median(franzProducer, w.Name)
			targets = append(targets, slices.Concat([]string{w.Name, w.codec}, w.target.judge(gain), target{most: sameSize}.judge(bytes)))
			findings = append(findings, finding{"Producing `" + w.Name + "`", "franz-go", perCPUSecond, gain, w.target})
		}
	}
	return report{
		markdown: fmt.Sprintf("One goroutine sends records without a key to %d partitions, idempotently, with a linger of %v and a callback for each. "+
			"Each client makes its own batches. A cell is the median of %d interleaved runs, with half their range.\n\n", standardPartitions, defaultLinger, h.runs) +
			cpu.table("CPU ns per record", "%.0f").String() +
			rate.table("million records per second", "%.2f").String() +
			size.table("bytes written per record", "%.1f").String() +
			rss.table("peak RSS, MiB", "%.0f").String() +
			targets.String(),
		findings: findings,
	}, nil
}

// sending describes sending the given number of records, times -scale.
func (h *harness) sending(w workload.Workload, records int64, codec string) child.Sending {
	return child.Sending{Records: max(1, int64(float64(records)*h.scale)), Codec: codec, Linger: defaultLinger, Samples: samplesOf(w)}
}

func samplesOf(w workload.Workload) []child.Sample {
	random := mathrand.New(mathrand.NewPCG(1, 2))
	samples := make([]child.Sample, max(1, sampleBytes/max(w.ValueBytes, 100)))
	for i := range samples {
		record := w.Record(random)
		samples[i].Key, samples[i].Value = record.Key, record.Value
		for _, h := range record.Headers {
			samples[i].Headers = append(samples[i].Headers, child.Header{Key: h.Key, Value: h.Value})
		}
	}
	return samples
}

// send runs a job on a topic of its own, and checks how many records that came to hold.
func (h *harness) send(ctx context.Context, c client, job child.Job) (result child.Result, err error) {
	job.Topic = "troupe-bench-" + rand.Text()
	job.Group = job.Topic
	written, err := workload.WithEmptyTopic(ctx, h.brokers, job.Topic, job.Partitions, func() (err error) {
		result, err = h.execute(ctx, c, job)
		return err
	})
	if err == nil && c.task == troupeProducer.task && written != job.Sending.Records { // a latency job adds its warm-up
		err = fmt.Errorf("%s sent %d records, and the topic holds %d", c.name, job.Sending.Records, written)
	}
	return result, err
}
