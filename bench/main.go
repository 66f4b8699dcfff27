// Command bench measures Troupe beside the other Go clients of Kafka. Run it from this directory, on Linux:
//
//	go run . [flags] [suite...]
//
// Each run of a client is a process of its own, from a binary that links that client alone. A suite is one file here,
// an entry in suites, and a task in each client that takes part.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

type suite struct {
	name string
	run  func(context.Context, *harness) (report, error)
}

var suites = []suite{
	{"daily", dailySuite},
	{"consume", consumeSuite},
	{"memory", memorySuite},
	{"produce", produceSuite},
	{"latency", latencySuite},
	{"pipeline", pipelineSuite},
	{"rebalance", rebalanceSuite},
	{"partitions", partitionsSuite},
	{"sweep", sweepSuite},
	{"tls", tlsSuite},
	{"prometheus", prometheusSuite},
	{"pipe", pipeSuite},
	{"concurrency", concurrencySuite},
	{"share", shareSuite},
	{"isolation", isolationSuite},
	{"parking", parkingSuite},
	{"parked", parkedSuite},
	{"keyed", keyedSuite},
	{"keyed-limits", keyedLimitsSuite},
}

type options struct {
	brokers, clients, workloads []string
	runs                        int
	scale, backlogGB            float64
	stall                       time.Duration
	cpuProfile                  string
	write                       bool
}

func main() {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	opts, names, err := parse(args)
	if err != nil {
		return err
	}
	chosen, err := choose("suite", suites, names, func(s suite) string { return s.name })
	if err != nil {
		return err
	}
	h, err := newHarness(ctx, opts)
	if err != nil {
		return err
	}
	defer h.close()
	for _, s := range chosen {
		began := time.Now()
		r, err := s.run(ctx, h)
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		log.Printf("%s took %v", s.name, time.Since(began).Round(time.Second))
		r.markdown += cmp.Or(r.harness, h).provenance(s.name)
		fmt.Fprintf(out, "## %s\n\n%s\n", s.name, r.markdown)
		if opts.write {
			if err := r.publish("../docs", s.name); err != nil {
				return err
			}
		}
	}
	return nil
}

func parse(args []string) (o options, suiteNames []string, err error) {
	flags := flag.NewFlagSet("go run . [flags] [suite...]", flag.ExitOnError)
	list := func(into *[]string, name, usage string) {
		flags.Func(name, usage, func(s string) error { *into = strings.Split(s, ","); return nil })
	}
	list(&o.brokers, "brokers", "a real cluster's bootstrap `list`; its troupe-bench-* topics are kept for the next run (default: start kfake)")
	list(&o.clients, "clients", "a `list` of the clients to run (default: all)")
	list(&o.workloads, "workloads", "a `list` of the workloads to run (default: all)")
	flags.IntVar(&o.runs, "runs", 5, "runs of each client on each workload")
	flags.Float64Var(&o.scale, "scale", 1, "multiplies every topic's size")
	flags.Float64Var(&o.backlogGB, "backlog", 10, "the memory suite's backlog, in `GB` after decompression")
	flags.DurationVar(&o.stall, "stall", 5*time.Second, "how long the memory suite's handler stalls, and the parked suite rests before it reads the heap")
	flags.StringVar(&o.cpuProfile, "cpuprofile", "", "write the CPU profile of the one chosen client's last run to this `file`")
	flags.BoolVar(&o.write, "write", false, "rewrite each suite's section of docs/benchmarks.md, its chart, and its rows of the summary")
	// Flags may follow the names of suites too.
	for _ = flags.Parse(args); flags.NArg() > 0; _ = flags.Parse(flags.Args()[1:]) {
		suiteNames = append(suiteNames, flags.Arg(0))
	}
	switch {
	case o.runs < 1 || o.scale <= 0 || o.backlogGB <= 0 || o.stall <= 0:
		err = errors.New("-runs, -scale, -backlog and -stall must be above zero")
	case o.cpuProfile != "" && (len(o.clients) != 1 || len(suiteNames) != 1):
		err = errors.New("-cpuprofile profiles one process: name one suite, and one client with -clients")
	case o.write && cmp.Or(len(o.clients), len(o.workloads)) > 0:
		err = errors.New("-write publishes whole tables: leave out -clients and -workloads")
	}
	return o, suiteNames, err
}

// choose returns the items that names lists, or all of them if it lists none.
func choose[T any](kind string, all []T, names []string, nameOf func(T) string) ([]T, error) {
	var known []string
	var chosen []T
	for _, item := range all {
		known = append(known, nameOf(item))
		if len(names) == 0 || slices.Contains(names, nameOf(item)) {
			chosen = append(chosen, item)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no %s %q: choose from %s", kind, name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}
