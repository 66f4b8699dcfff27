package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kfake"
	"go.etcd.io/bbolt"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/kafka"
)

// maxDevPartitions keeps a typing mistake from taking all the memory.
const maxDevPartitions = 10_000

type devFlags struct {
	port    uint16
	topics  []string
	dataDir string
}

func devCommand(g *globals) *cobra.Command {
	var f devFlags
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a local broker for development",
		Long: `Run a broker in this process until Ctrl-C. It listens on 127.0.0.1 only, and
has no authentication. It speaks Kafka's protocol, groups and transactions
included, but it is not Kafka: it has one node and no replication.`,
		Example: `  troupe dev --topic orders:6 --topic invoices
  troupe dev --port 19092 --data-dir .kafka`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context(), g.output()) },
	}
	cmd.Flags().Uint16Var(&f.port, "port", 9092, "the `port` to listen on; 0 takes a free one")
	cmd.Flags().StringSliceVarP(&f.topics, "topic", "t", nil, "create this topic, as `name[:partitions]`, unless it exists; may be repeated")
	cmd.Flags().StringVar(&f.dataDir, "data-dir", "", "keep records and offsets in this `directory` (default: in memory)")
	_ = cmd.MarkFlagDirname("data-dir")
	return cmd
}

func parseTopic(text string) (troupe.TopicSpec, error) {
	name, count, hasCount := strings.Cut(text, ":")
	if err := kafka.CheckTopic(name); err != nil {
		return troupe.TopicSpec{}, usagef("--topic: %w", err)
	} else if !hasCount {
		count = "1"
	}
	partitions, err := strconv.ParseInt(count, 10, 32)
	if err != nil || partitions < 1 || partitions > maxDevPartitions {
		return troupe.TopicSpec{}, usagef("--topic %s: after the colon, write a number of partitions from 1 to %d", text, maxDevPartitions)
	}
	return troupe.TopicSpec{Name: name, Partitions: int32(partitions)}, nil
}

func (f *devFlags) run(ctx context.Context, o output) (err error) {
	specs := make([]troupe.TopicSpec, len(f.topics))
	for i, text := range f.topics {
		specs[i], err = parseTopic(text)
		if err != nil {
			return err
		}
	}
	options := []kfake.Opt{
		kfake.NumBrokers(1), kfake.DefaultNumPartitions(1), kfake.AllowAutoTopicCreation(),
		kfake.ListenFn(func(network, _ string) (net.Listener, error) {
			return net.Listen(network, fmt.Sprint("127.0.0.1:", f.port))
		}),
	}
	if f.dataDir != "" {
		unlock, err := lockDir(f.dataDir)
		if err != nil {
			return fmt.Errorf("--data-dir: %w", err)
		}
		defer unlock()
		options = append(options, kfake.DataDir(f.dataDir), kfake.SyncWrites())
	}
	broker, err := kfake.NewCluster(options...)
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("port %d is taken; choose another with --port", f.port)
	} else if err != nil {
		return fmt.Errorf("starting the broker: %w", err)
	}
	defer broker.Close()
	for _, spec := range specs {
		if has := len(broker.PartitionInfos(spec.Name)); has == 0 {
			if err := broker.CreateTopic(spec.Name, spec.Partitions, nil); err != nil {
				return fmt.Errorf("creating topic %q: %w", spec.Name, err)
			}
		} else if has != int(spec.Partitions) {
			o.notef("Topic %s exists, and keeps its %s.", spec.Name, counted(has, "partition"))
		}
	}
	addr := broker.ListenAddrs()[0]
	if err := o.result(map[string]string{"brokers": addr}, "Listening on %s. Ctrl-C stops the broker.", addr); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// lockDir keeps two brokers from writing to one directory. An open bbolt file is a lock that works on every
// system, and that ends with its process.
func lockDir(dir string) (unlock func(), err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := bbolt.Open(filepath.Join(dir, "troupe.lock"), 0o600, &bbolt.Options{Timeout: time.Millisecond})
	if err != nil {
		return nil, fmt.Errorf("cannot lock %s; is another 'troupe dev' using it? (%w)", dir, err)
	}
	return func() { _ = lock.Close() }, nil
}
