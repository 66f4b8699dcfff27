// Command producer creates a topic, sends to it, and reads it back.
//
//	go run ./examples/producer -brokers localhost:9092
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"strings"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/kafka"
)

func main() {
	brokers := flag.String("brokers", "localhost:9092", "the cluster's bootstrap list")
	topic := flag.String("topic", "orders", "the topic to send to")
	flag.Parse()
	if err := run(context.Background(), strings.Split(*brokers, ","), *topic); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, brokers []string, topic string) (err error) {
	client, err := troupe.Connect(ctx, troupe.Config{Brokers: brokers})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close(ctx)) }()
	err = client.CreateTopic(ctx, troupe.TopicSpec{Name: topic, Partitions: 3})
	if err != nil && !errors.Is(err, kafka.TopicAlreadyExists) {
		return err
	}

	// Sends return at once and share batches. These have one key, and so one partition and their order.
	var futures []troupe.Future
	for order := range 5 {
		futures = append(futures, client.Send(ctx, troupe.To(topic), troupe.Message{
			Key:     []byte("customer-7"),
			Value:   fmt.Appendf(nil, `{"order":%d}`, order),
			Headers: troupe.NewHeaders(troupe.Header{Key: "tenant", Value: []byte("acme")}),
		}))
	}
	written, err := troupe.WaitAll(ctx, futures...)
	if err != nil {
		return err
	}

	partition := troupe.TopicPartition{Topic: topic, Partition: written[0].Partition}
	for r, err := range client.Stream(ctx, partition, troupe.StreamOptions{Offset: &written[0].Offset, ToEnd: true}) {
		if err != nil {
			return err
		}
		fmt.Printf("%v@%d %q\n", partition, r.Offset, r.Value)
	}
	return nil
}
