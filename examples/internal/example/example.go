// Package example is the flags and the signal handling that the examples share. The one in basic/ spells them out.
package example

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/troupe-go/troupe"
)

// Main calls run with a config made from the flags, and a context that ends on a signal.
func Main(name string, run func(context.Context, troupe.Config) error) {
	broker := flag.String("broker", "localhost:9092", "a broker's address")
	topic := flag.String("topic", "orders", "the topic to read")
	group := flag.String("group", "example-"+name, "the consumer group")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, troupe.Config{Brokers: []string{*broker}, Group: *group, Topics: []string{*topic}})
	stop()
	if err != nil {
		log.Fatal(err)
	}
}
