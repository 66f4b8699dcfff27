// Command troupe reads, writes and inspects a Kafka cluster, with the config file of a Troupe application.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	// A closed pipe must be an error of the write, so that a consumer can still commit and leave.
	signal.Ignore(syscall.SIGPIPE)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithCancelCause(context.Background())
	go func() {
		first := <-signals
		signal.Stop(signals) // a second one ends the process at once
		cancel(signalled(first.(syscall.Signal)))
	}()
	os.Exit(execute(ctx, rootCommand()))
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "troupe",
		Short: "Read, write and inspect a Kafka cluster",
		Long: `Read, write and inspect a Kafka cluster.

Name the cluster with --brokers, or with --config and the YAML file of a Troupe
application. With neither, TROUPE_CONFIG and TROUPE_BROKERS are used.

Exit codes: 0 done; 1 failed; 2 bad arguments or config; 3 done in part;
130 or 143 stopped by a signal; 141 the output was closed.`,
		Example: `  troupe dev --topic orders:3 &
  export TROUPE_BROKERS=127.0.0.1:9092
  echo hello | troupe produce orders
  troupe consume orders --exit`,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	g := &globals{root: root}
	flags := root.PersistentFlags()
	flags.StringVarP(&g.configFile, "config", "c", "", "the application's YAML config `file`")
	flags.StringVar(&g.consumer, "consumer", "", "the `name` of the consumer to take the settings of, if the config has several")
	flags.StringSliceVarP(&g.brokers, "brokers", "b", nil, "a list of `host:port`, in place of the config's")
	flags.BoolVar(&g.json, "json", false, "write JSON, one object a line")
	flags.DurationVar(&g.timeout, "timeout", 0, "how long to try a request (default: the config's request_timeout, or 10s)")
	flags.BoolVarP(&g.verbose, "verbose", "v", false, "log what the client does, on standard error")
	_ = root.MarkPersistentFlagFilename("config", "yaml", "yml")
	root.AddCommand(
		checkCommand(g), consumeCommand(g), produceCommand(g), topicsCommand(g), groupsCommand(g),
		dlqCommand(g), parkedCommand(g), stateCommand(g), devCommand(g), demoCommand(),
	)
	return root
}
