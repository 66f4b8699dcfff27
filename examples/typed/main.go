// Typed sends three orders to a topic that exists, and prints each order that its
// group has not read yet. They are plain JSON, or with -registry, Avro.
//
//	go run ./examples/typed -brokers localhost:9092 -topic orders -registry http://localhost:8081
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/serde/avro"
	"github.com/troupe-go/troupe/serde/registry"
)

type order struct {
	ID    string `avro:"id" json:"id"`
	Cents int64  `avro:"cents" json:"cents"`
}

const orderSchema = `{"type": "record", "name": "Order", "namespace": "shop", "fields": [
	{"name": "id", "type": "string"},
	{"name": "cents", "type": "long"}
]}`

func main() {
	brokers := flag.String("brokers", "localhost:9092", "bootstrap addresses, with commas between them")
	topic := flag.String("topic", "orders", "the topic")
	registryURL := flag.String("registry", "", "a schema registry's URL")
	flag.Parse()
	if err := run(strings.Split(*brokers, ","), *topic, *registryURL); err != nil {
		log.Fatal(err)
	}
}

func run(brokers []string, topic, registryURL string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	orders := serde.JSON[order]()
	if registryURL != "" {
		schemas, err := registry.New(registry.Config{URLs: []string{registryURL}})
		if err != nil {
			return err
		}
		defer schemas.Close()
		orders, err = avro.New[order](schemas, registry.Schema{Text: orderSchema}, registry.Options{Register: registry.IfSubjectMissing})
		if err != nil {
			return err
		}
	}

	cfg := troupe.Config{Brokers: brokers, Group: "typed-example", Topics: []string{topic}}
	cfg.Failure.OnDecode = troupe.Stop
	if err := send(ctx, cfg, topic, orders); err != nil {
		return err
	}
	return troupe.Run(ctx, cfg, serde.Each(orders, func(_ context.Context, r serde.Record[order]) error {
		if r.Tombstone() {
			fmt.Printf("order %q was deleted\n", r.Key)
		} else {
			fmt.Printf("order %q: %d cents\n", r.Value.ID, r.Value.Cents)
		}
		return nil
	}))
}

func send(ctx context.Context, cfg troupe.Config, topic string, orders serde.Encoder[order]) (err error) {
	client, err := troupe.Connect(ctx, cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close(ctx)) }()
	sender, err := serde.NewSender(ctx, client, troupe.To(topic), serde.String(), orders)
	if err != nil {
		return err
	}
	var sent []troupe.Future
	for _, o := range []order{{"o-1", 450}, {"o-2", 1200}, {"o-3", 99}} {
		sent = append(sent, sender.Send(ctx, serde.Message[string, order]{Key: o.ID, Value: o}))
	}
	_, err = troupe.WaitAll(ctx, sent...)
	return err
}
