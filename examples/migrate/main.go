// Command migrate joins a group that another client is running, and takes a share of
// its partitions from the committed offsets on. docs/migrating.md gives the whole move.
//
//	go run ./examples/migrate -from sarama -group billing -topic orders
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/troupe-go/troupe"
)

// assignors holds what each client offers by default. Members must have one in common.
var assignors = map[string]string{
	"sarama":   "range",
	"franz-go": "cooperative-sticky",
	"kafkaex":  "assign",
	"brod":     "roundrobin_v2",
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	flags := flag.NewFlagSet("migrate", flag.ExitOnError)
	brokers := flags.String("brokers", "localhost:9092", "the bootstrap list")
	group := flags.String("group", "", "the running group")
	topic := flags.String("topic", "", "the topic that it reads")
	from := flags.String("from", "", "the group's client: sarama, franz-go, kafkaex or brod")
	startAt := flags.String("start_at", troupe.None, "for a partition that the group never committed: earliest, latest, or none to stop")
	_ = flags.Parse(args) // it exits on an error
	assignor, known := assignors[strings.ToLower(*from)]
	if !known {
		return fmt.Errorf("-from %q: choose sarama, franz-go, kafkaex or brod", *from)
	}

	report := log.New(out, "", 0)
	return troupe.Run(ctx, troupe.Config{
		Brokers:    strings.Split(*brokers, ","),
		Group:      *group,
		Topics:     []string{*topic},
		StartAt:    troupe.Origin(*startAt),
		Membership: troupe.MembershipConfig{Assignors: []string{assignor}},
		Listeners: troupe.Listeners{
			Assigned: func(_ context.Context, partitions []troupe.TopicPartition) { report.Println("took", partitions) },
			Revoked:  func(_ context.Context, partitions []troupe.TopicPartition) { report.Println("gave up", partitions) },
		},
	}, troupe.Each(func(_ context.Context, r troupe.Record) error {
		// The group commits what this returns nil for, so the application's real work belongs here.
		report.Printf("%s-%d at %d", r.Topic, r.Partition, r.Offset)
		return nil
	}))
}
