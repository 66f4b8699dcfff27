package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

var (
	keyedMemory  = client{"troupe-memory", "troupe", "keyed-memory"}
	keyedDisk    = client{"troupe-disk", "troupe", "keyed-disk"}
	kafkaStreams = client{"kafka-streams", "java", "keyed"}
)

const (
	keyedKeys, keyedStateBytes = 500_000, 100
	keyedRounds, keyedWarm     = 8, 2
	// keyedGain is the target for records per CPU-second, over those of Kafka Streams.
	keyedGain = 5
)

// The columns of the keyed suite.
const (
	keyedRate     = "thousand records per second"
	keyedCPU      = "CPU ns per record"
	keyedRSS      = "peak RSS, MiB"
	keyedRestored = "thousand keys restored per second"
	keyedRestart  = "ms from assignment to delivery after a clean restart"
)

// keyedSuite keeps a count for each key, exactly once, and restarts with the disk intact and without it.
func keyedSuite(ctx context.Context, h *harness) (report, error) {
	clients, err := h.chooseClients(ctx, []client{keyedMemory, keyedDisk, kafkaStreams})
	if err != nil {
		return report{}, err
	}
	var g grid
	var keys int
	for range h.runs {
		for _, c := range clients {
			err := h.withCounting(ctx, c, keyedKeys, keyedStateBytes, func(run *counting) error {
				keys = len(run.counts)
				return measureKeyed(ctx, run, &g)
			})
			if err != nil {
				return report{}, err
			}
		}
	}
	return report{markdown: fmt.Sprintf("Each client gets and puts a key's %d B of state for each record, exactly once. Each of %d keys in %d partitions "+
		"has %d records of 16 B, and the clock starts after %d of them. Kafka Streams has RocksDB behind its cache, and a thread for each core. "+
		"A restore reads the state topic as that run left it, and is timed from the assignment until every partition delivers; in memory, a clean "+
		"restart is a restore too. A cell is the median of %d interleaved runs, with half their range.\n\n%s%s",
		keyedStateBytes, keys, standardPartitions, keyedRounds, keyedWarm, h.runs, g.table("", "%.0f"), keyedTargets(&g)), findings: keyedFindings(&g)}, nil
}

func measureKeyed(ctx context.Context, run *counting, g *grid) error {
	counted, records, err := run.count(ctx, keyedRounds, keyedWarm)
	if err != nil {
		return err
	}
	restarted, err := run.restart(ctx, false)
	if err != nil {
		return err
	}
	restored, err := run.restart(ctx, true)
	if err != nil {
		return err
	}
	g.add(run.client, keyedRate, records/counted.Elapsed.Seconds()/1e3)
	g.add(run.client, keyedCPU, float64(counted.CPU)/records)
	g.add(run.client, keyedRSS, mebibytes(counted.PeakRSS))
	g.add(run.client, keyedRestored, float64(len(run.counts))/restored.SinceAssigned.Seconds()/1e3)
	g.add(run.client, keyedRestart, restarted.SinceAssigned.Seconds()*1e3)
	return nil
}

func keyedFindings(g *grid) []finding {
	gain := func(c client) float64 { return g.median(kafkaStreams, keyedCPU) / g.median(c, keyedCPU) }
	return []finding{
		{"Keyed actors, in memory", "Kafka Streams", perCPUSecond, gain(keyedMemory), target{least: keyedGain}},
		{"Keyed actors, on disk", "Kafka Streams", perCPUSecond, gain(keyedDisk), target{least: keyedGain}},
	}
}

func keyedTargets(g *grid) table {
	targets := table{{"target", "measured", "verdict"}}
	for _, c := range g.rows {
		compare := func(target string, gain, least float64) {
			targets = append(targets, []string{c.name + ": " + target, fmt.Sprintf("%.2fx", gain), verdict(gain >= least)})
		}
		if c.isTroupe() && slices.Contains(g.rows, kafkaStreams) {
			compare("5x Kafka Streams' records per CPU-second", g.median(kafkaStreams, keyedCPU)/g.median(c, keyedCPU), keyedGain)
			compare("ahead of it in records per second", g.median(c, keyedRate)/g.median(kafkaStreams, keyedRate), 1)
			compare("2x its rate of restoring", g.median(c, keyedRestored)/g.median(kafkaStreams, keyedRestored), 2)
		}
		if ms := g.median(c, keyedRestart); c == keyedDisk {
			targets = append(targets, []string{c.name + ": delivers within a second after a clean restart", fmt.Sprintf("%.0f ms", ms), verdict(ms <= 1000)})
		}
	}
	return targets
}

const (
	memoryCap       = 192 << 20
	largeStateBytes = 1000
	pendingTimers   = 1_000_000
)

// keyedLimitsSuite runs a state ten times the process's memory, and watches a million timers that are not due.
func keyedLimitsSuite(ctx context.Context, h *harness) (report, error) {
	clients, err := h.chooseClients(ctx, []client{keyedMemory, keyedDisk})
	if err != nil {
		return report{}, err
	}
	var markdown string
	if slices.Contains(clients, keyedDisk) {
		err := h.withCounting(ctx, keyedDisk, 10*memoryCap/largeStateBytes+1, largeStateBytes, func(run *counting) (err error) {
			markdown, err = measureLargeState(ctx, run)
			return err
		})
		if err != nil {
			return report{}, err
		}
	}
	idle := table{{"idle", "keys", "pending timers", "CPU, ms per second", "live memory, MiB"}}
	for _, c := range clients {
		for timers := range 2 {
			err := h.withCounting(ctx, c, pendingTimers, keyedStateBytes, func(run *counting) error {
				run.job.Counting.Timers, run.job.Idle = timers == 1, h.stall
				result, _, err := run.count(ctx, 1, 0)
				idle = append(idle, []string{
					c.name, fmt.Sprint(len(run.counts)), fmt.Sprint(timers * len(run.counts)),
					fmt.Sprintf("%.2f", float64(result.IdleCPU)/float64(time.Millisecond)/h.stall.Seconds()), fmt.Sprintf("%.0f", mebibytes(result.IdleMemory)),
				})
				return err
			})
			if err != nil {
				return report{}, err
			}
		}
	}
	return report{markdown: markdown + idle.String()}, nil
}

func measureLargeState(ctx context.Context, run *counting) (string, error) {
	run.job.Counting.MemoryCap = memoryCap
	counted, records, err := run.count(ctx, 2, 1)
	if err != nil {
		return "", err
	}
	restored, err := run.restart(ctx, true)
	if err != nil {
		return "", err
	}
	row := func(name string, rate float64, rss int64) []string {
		return []string{name, fmt.Sprintf("%.0f", rate/1e3), fmt.Sprintf("%.0f", mebibytes(rss)), verdict(rss <= memoryCap)}
	}
	return fmt.Sprintf("The disk store holds %.0f MiB in keys of %d B, in a process that should stay within %d MiB. GOMEMLIMIT is half of that, "+
		"`disk.Memory` a quarter, and `memory_limit` and `producer.buffer_limit` a sixteenth each. Each figure is from one run.\n\n%s",
		mebibytes(int64(len(run.counts))*largeStateBytes), largeStateBytes, memoryCap>>20, table{
			{"", "thousand keys per second", keyedRSS, "verdict"},
			row("a get and a put for each key", records/counted.Elapsed.Seconds(), counted.PeakRSS),
			row("a restore", float64(len(run.counts))/restored.SinceAssigned.Seconds(), restored.PeakRSS),
		}), nil
}
