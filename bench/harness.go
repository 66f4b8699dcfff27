package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/troupe-go/troupe/bench/internal/child"
	"github.com/troupe-go/troupe/bench/internal/workload"
)

// runLimit ends a client that has lost a record and would wait for it for ever.
const runLimit = 3 * time.Minute

// client is one library, set up in one way.
type client struct {
	name    string
	program string // its directory under clients/
	task    string
}

func (c client) isTroupe() bool { return c.program == "troupe" }

// harness owns the broker and the clients' binaries.
type harness struct {
	options
	binaries  string
	built     map[string]bool
	fake      *exec.Cmd
	fakeInput io.Closer
	caFile    string // if set, kfake also speaks TLS, and the clients use it
}

func newHarness(ctx context.Context, opts options) (*harness, error) {
	binaries, err := os.MkdirTemp("", "troupe-bench-")
	if err != nil {
		return nil, err
	}
	h := &harness{options: opts, binaries: binaries, built: map[string]bool{}}
	if len(h.brokers) == 0 {
		if err := h.startFake(ctx); err != nil {
			h.close()
			return nil, fmt.Errorf("start kfake: %w", err)
		}
	}
	return h, nil
}

func (h *harness) startFake(ctx context.Context) error {
	binary, err := h.build(ctx, "./internal/fakebroker")
	if err != nil {
		return err
	}
	cmd := exec.Command(binary, "-ca="+h.caFile)
	cmd.Stderr = os.Stderr
	input, inErr := cmd.StdinPipe()
	output, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return err
	}
	h.fake, h.fakeInput, h.brokers = cmd, input, make([]string, 1)
	_, err = fmt.Fscanln(output, &h.brokers[0])
	return err
}

func (h *harness) stopFake() {
	if h.fake != nil {
		_ = h.fakeInput.Close()
		_ = h.fake.Wait()
	}
}

func (h *harness) close() {
	h.stopFake()
	_ = os.RemoveAll(h.binaries)
}

func (h *harness) build(ctx context.Context, pkg string) (string, error) {
	binary := filepath.Join(h.binaries, filepath.Base(pkg))
	if !h.built[pkg] {
		cmd := exec.CommandContext(ctx, "go", "build", "-o", binary, pkg)
		if _, err := os.Stat(pkg + "/build"); err == nil { // a client that is not in Go
			cmd = exec.CommandContext(ctx, pkg+"/build", binary)
		}
		if output, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("build %s: %w\n%s", pkg, err, output)
		}
		h.built[pkg] = true
	}
	return binary, nil
}

// chooseClients applies -clients to a suite's clients, and builds them before anything is timed.
func (h *harness) chooseClients(ctx context.Context, all []client) ([]client, error) {
	if isJava := func(c client) bool { return c.program == "java" }; h.fake != nil && slices.ContainsFunc(all, isJava) {
		log.Print("the Java clients are left out: they run only with -brokers")
		all = slices.DeleteFunc(slices.Clone(all), isJava)
	}
	chosen, err := choose("client", all, h.clients, func(c client) string { return c.name })
	for _, c := range chosen {
		if _, err := h.build(ctx, "./clients/"+c.program); err != nil {
			return nil, err
		}
	}
	return chosen, err
}

// fill returns a topic that holds the given number of records, times -scale.
func (h *harness) fill(ctx context.Context, w workload.Workload, partitions int, records int64) (workload.Topic, error) {
	return w.Fill(ctx, h.brokers, partitions, int64(float64(records)*h.scale))
}

// jobFor describes reading a whole topic as a new group.
func jobFor(topic workload.Topic) child.Job {
	header, _ := topic.Lookup()
	return child.Job{
		Group: "troupe-bench-" + rand.Text(), Topic: topic.Topic, Header: header,
		Partitions: topic.Partitions, PerPartition: topic.PerPartition,
	}
}

// execute runs one job in a new process.
func (h *harness) execute(ctx context.Context, c client, job child.Job) (result child.Result, err error) {
	job.Task, job.Brokers, job.CPUProfile = c.task, h.brokers, h.cpuProfile
	job.CAFile = h.caFile
	input, err := json.Marshal(job)
	if err != nil {
		return result, err
	}
	limit := runLimit + job.Stall
	if job.Counting.MemoryCap > 0 { // it writes gigabytes
		limit *= 5
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("not done after %v", limit))
	defer cancel()
	cmd := exec.CommandContext(ctx, filepath.Join(h.binaries, c.program))
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return result, fmt.Errorf("%s on %s: %w", c.name, job.Topic, errors.Join(err, context.Cause(ctx)))
	}
	return result, json.Unmarshal(output, &result)
}

// read runs a job that reads a whole topic, and checks what its handler saw.
func (h *harness) read(ctx context.Context, c client, job child.Job, topic workload.Topic) (child.Result, error) {
	result, err := h.execute(ctx, c, job)
	if err != nil {
		return result, err
	}
	if err := checkTotals(topic, result.Totals); err != nil {
		return result, fmt.Errorf("%s on %s: %w", c.name, topic.Name, err)
	}
	return result, nil
}

// provenance says how and where a suite's figures were measured.
func (h *harness) provenance(suite string) string {
	command, broker := "go run . -brokers BROKERS", "a Kafka cluster"
	if h.fake != nil {
		command, broker = "go run .", "kfake"
	}
	if h.scale != 1 {
		command += fmt.Sprint(" -scale ", h.scale)
	}
	info, _ := os.ReadFile("/proc/cpuinfo")
	_, rest, _ := strings.Cut(string(info), "model name\t: ")
	model, _, _ := strings.Cut(rest, "\n")
	return fmt.Sprintf("Measured with `%s %s` in `bench/`, against %s, on %d cores (%s, %s), with %s.\n",
		command, suite, broker, runtime.NumCPU(), model, runtime.GOARCH, runtime.Version())
}
