//go:build unix

// Appsim runs a small application on Kafka under faults, and reports loss, duplicates, order and exactly-once.
//
//	go run -C conformance ./appsim                                # on three brokers that it starts itself
//	go run -C conformance ./appsim -config /path/to/troupe.yaml   # on a test cluster of yours
//
// It exits with 0 if every guarantee held, 1 if one was broken, and 2 if the run could not be completed.
// docs/simulator.md is its manual.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// The exit codes.
const (
	held       = 0
	broken     = 1
	incomplete = 2
)

// maxRecords keeps the check within about 8 GB.
const maxRecords = 50_000_000

type options struct {
	client, config, dir  string
	seed                 uint64
	records              int
	faults, brokerFaults int
	duration             time.Duration
	consumerSession      time.Duration
	json                 bool
}

func main() {
	becomeMemberIfAsked()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	code := command(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

func command(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	opts, err := parse(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return held
	}
	var r *report
	if err == nil {
		r, err = simulate(ctx, opts, stderr)
	}
	if r != nil {
		err = errors.Join(err, r.write(stdout, opts.json))
	}
	if err != nil {
		fmt.Fprintln(stderr, "appsim:", err)
	}
	switch {
	case r != nil && !r.Held:
		return broken
	case err != nil:
		return incomplete
	}
	return held
}

func parse(args []string, stderr io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("appsim", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&o.client, "client", "troupe", "the client under test: troupe or franz-go")
	flags.StringVar(&o.config, "config", "", "a Troupe config `file` that names your test cluster (default: start three brokers on loopback)")
	flags.StringVar(&o.dir, "dir", "", "keep the histories, the logs and report.json in a new directory under this one (default: only if the run fails)")
	flags.Uint64Var(&o.seed, "seed", 1, "chooses the faults")
	flags.IntVar(&o.records, "records", 1_000_000, "how many records to have acknowledged")
	flags.IntVar(&o.faults, "faults", 20, "how many faults to inject")
	flags.IntVar(&o.brokerFaults, "broker-faults", 2, "how many of those take a broker down; none with -config")
	flags.DurationVar(&o.duration, "duration", time.Minute, "the time over which records and faults are spread")
	flags.DurationVar(&o.consumerSession, "consumer-session", 45*time.Second, "with -config, the cluster's group.consumer.session.timeout.ms")
	flags.BoolVar(&o.json, "json", false, "print the report as JSON")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if o.config != "" {
		o.brokerFaults = 0
	} else {
		o.consumerSession = sessionTimeout
	}
	o.brokerFaults = min(o.brokerFaults, o.faults)
	switch {
	case flags.NArg() > 0:
		err = fmt.Errorf("%q is not a flag; a config file follows -config", flags.Arg(0))
	case clients[o.client] == nil:
		err = fmt.Errorf("-client is troupe or franz-go, not %q", o.client)
	case o.records < 1 || o.records > maxRecords:
		err = fmt.Errorf("-records must be between 1 and %d", maxRecords)
	case o.duration < time.Second || o.duration > 24*time.Hour:
		err = errors.New("-duration must be between 1s and 24h")
	case o.faults < 0 || o.brokerFaults < 0:
		err = errors.New("-faults and -broker-faults cannot be negative")
	case o.faults > int(o.duration/time.Second):
		err = errors.New("-faults allows one fault a second at most; lower it, or raise -duration")
	case o.consumerSession <= 0:
		err = errors.New("-consumer-session must be above zero")
	}
	return o, err
}

// pause waits for d, and reports whether ctx is still live.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
