// Command basic prints each record of a topic, until it is interrupted.
//
//	go run ./examples/basic -broker localhost:9092 -topic orders
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/troupe-go/troupe"
)

func main() {
	broker := flag.String("broker", "localhost:9092", "a broker's address")
	topic := flag.String("topic", "orders", "the topic to read")
	flag.Parse()
	cfg := troupe.Config{Brokers: []string{*broker}, Group: "example-basic", Topics: []string{*topic}}

	// On a signal, Run finishes the calls under way, commits, and returns nil.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := troupe.Run(ctx, cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
		_, err := fmt.Printf("%d/%d %q\n", r.Partition, r.Offset, r.Value)
		return err
	}))
	stop()
	if err != nil {
		log.Fatal(err)
	}
}
