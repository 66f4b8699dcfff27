package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/troupe-go/troupe/bench/internal/workload"
)

var (
	troupeCommand = client{name: "troupe consume", program: "troupe"}
	kcat          = client{name: "kcat", program: "kcat"}
	// By default librdkafka rests for a second whenever its queue is full, and ends only after an idle long poll.
	kcatTuned = client{name: "kcat, tuned", program: "kcat", task: "-X queued.min.messages=10000000 -X queued.max.messages.kbytes=2097151 -X fetch.wait.max.ms=10"}
)

// pipeSuite times whole processes that write a topic's values to a pipe, from their start to their exit.
func pipeSuite(ctx context.Context, h *harness) (report, error) {
	workloads, err := choose("workload", standardWorkloads, h.workloads, func(w workload.Workload) string { return w.Name })
	if err != nil {
		return report{}, err
	}
	// The command is built in its own module, as its users build it.
	command := filepath.Join(h.binaries, "troupe-command")
	if output, err := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", command, "./cmd/troupe").CombinedOutput(); err != nil {
		return report{}, fmt.Errorf("build the command: %w\n%s", err, output)
	}
	brokers := strings.Join(h.brokers, ",")
	commandLine := func(c client, topic string) []string {
		if c.isTroupe() {
			return []string{command, "consume", topic, "--exit", "--brokers", brokers}
		}
		return append([]string{c.program, "-C", "-e", "-q", "-t", topic, "-b", brokers}, strings.Fields(c.task)...)
	}

	cpu, rate := new(grid), new(grid)
	targets := table{{"troupe consume over the faster kcat", "records per second", "at least 1x"}}
	for _, w := range workloads {
		topic, err := h.fill(ctx, w, standardPartitions, 2*slowPeerRecords(w))
		if err != nil {
			return report{}, err
		}
		// The first read of a topic is slow, whoever makes it.
		if _, _, err := timePipe(ctx, topic, commandLine(troupeCommand, topic.Topic)); err != nil {
			return report{}, err
		}
		for run := range h.runs {
			for _, c := range []client{troupeCommand, kcat, kcatTuned} {
				used, elapsed, err := timePipe(ctx, topic, commandLine(c, topic.Topic))
				if err != nil {
					return report{}, err
				}
				cpu.add(c, w.Name, float64(used)/float64(topic.Total()))
				rate.add(c, w.Name, float64(topic.Total())/elapsed.Seconds()/1e6)
				log.Printf("%-7s run %d  %-20s %.2f s CPU  %.2f s", w.Name, run+1, c.name, used.Seconds(), elapsed.Seconds())
			}
		}
		ratio := rate.median(troupeCommand, w.Name) / max(rate.median(kcat, w.Name), rate.median(kcatTuned, w.Name))
		targets = append(targets, []string{w.Name, fmt.Sprintf("%.1fx", ratio), verdict(ratio >= 1)})
	}
	return report{markdown: fmt.Sprintf("`troupe consume --exit` and `kcat -C -e` write a topic of %d partitions to a pipe, with no group. "+
		"Times are of the whole process. The tuned kcat has `%s`. A cell is the median of %d interleaved runs, with half their range.\n\n",
		standardPartitions, kcatTuned.task, h.runs) +
		rate.table("million records per second", "%.2f").String() +
		cpu.table("CPU ns per record", "%.0f").String() +
		targets.String(),
	}, nil
}

// lineCounter is the far end of the pipe.
type lineCounter struct{ lines, bytes int64 }

func (c *lineCounter) Write(p []byte) (int, error) {
	c.lines += int64(bytes.Count(p, []byte("\n")))
	c.bytes += int64(len(p))
	return len(p), nil
}

// timePipe runs a command line, and checks that it wrote the whole topic.
func timePipe(ctx context.Context, topic workload.Topic, argv []string) (cpu, elapsed time.Duration, _ error) {
	ctx, cancel := context.WithTimeout(ctx, runLimit)
	defer cancel()
	var got lineCounter
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = &got, os.Stderr
	began := time.Now()
	if err := cmd.Run(); err != nil {
		return 0, 0, fmt.Errorf("%v: %w", argv, errors.Join(err, ctx.Err()))
	}
	elapsed = time.Since(began)
	if want := (lineCounter{topic.Total(), topic.Total() * int64(topic.ValueBytes+1)}); got != want {
		return 0, 0, fmt.Errorf("%v wrote %+v, and the topic holds %+v", argv, got, want)
	}
	return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), elapsed, nil
}
