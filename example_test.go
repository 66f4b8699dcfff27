package troupe_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
)

// exampleConfig reads a topic of one partition that holds the values, on a broker in this process.
func exampleConfig(values ...string) (cfg troupe.Config, closeBroker func()) {
	broker := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"))
	ctx := context.Background()
	client, err := troupe.Connect(ctx, troupe.Config{Brokers: broker.ListenAddrs()})
	check(err)
	for _, value := range values {
		client.Send(ctx, troupe.To("orders"), troupe.Message{Value: []byte(value)})
	}
	check(client.Close(ctx))
	return troupe.Config{
		Brokers: broker.ListenAddrs(), Group: "billing", Topics: []string{"orders"}, Logger: zap.NewNop(),
	}, broker.Close
}

// consumeAll runs a consumer until it has handled all that its topics hold.
func consumeAll(cfg troupe.Config, handler troupe.Handler) {
	c, err := troupe.Start(context.Background(), cfg, handler)
	check(err)
	check(c.WaitCaughtUp(context.Background()))
	c.Stop()
	check(c.Wait())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleRun() {
	cfg, closeBroker := exampleConfig("tea", "milk")
	defer closeBroker()

	ctx, stop := context.WithCancel(context.Background()) // in a service, signal.NotifyContext
	defer stop()
	err := troupe.Run(ctx, cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
		fmt.Println(r.Offset, string(r.Value))
		if r.Offset == 1 {
			stop()
		}
		return nil
	}))
	fmt.Println(err)
	// Output:
	// 0 tea
	// 1 milk
	// <nil>
}

func ExampleBatches() {
	cfg, closeBroker := exampleConfig("1", "2", "three", "4")
	defer closeBroker()

	cfg.Failure.OnDecode = troupe.Skip
	sum := 0
	consumeAll(cfg, troupe.Batches(func(_ context.Context, b troupe.Batch) error {
		for r := range b.All() {
			var n int
			if err := json.Unmarshal(r.Value, &n); err != nil {
				return troupe.FailedAt(r.Offset, troupe.Undecodable(err))
			}
			sum += n
		}
		return nil
	}))
	fmt.Println(sum)
	// Output: 7
}

func ExampleActors() {
	cfg, closeBroker := exampleConfig("tea", "milk", "tea")
	defer closeBroker()

	ctx := context.Background()
	c, err := troupe.Start(ctx, cfg, troupe.Actors(func(troupe.Partition) troupe.Actor {
		counts := map[string]int{}
		return troupe.Actor{
			Record:    func(_ context.Context, r troupe.Record) error { counts[string(r.Value)]++; return nil },
			Call:      func(_ context.Context, item any) (any, error) { return counts[item.(string)], nil },
			Terminate: func(_ context.Context, why troupe.Reason) { fmt.Println(why) },
		}
	}))
	check(err)
	check(c.WaitCaughtUp(ctx))
	fmt.Println(c.Call(ctx, troupe.TopicPartition{Topic: "orders", Partition: 0}, "tea"))
	c.Stop()
	check(c.Wait())
	// Output:
	// 2 <nil>
	// shutdown
}

func ExampleCollect() {
	cfg, closeBroker := exampleConfig("a", "b", "c", "d")
	defer closeBroker()

	consumeAll(cfg, troupe.Collect(troupe.Limits{Records: 2, Wait: time.Minute}, func(_ context.Context, c troupe.Collection) error {
		var rows []string
		for r := range c.All() {
			rows = append(rows, string(r.Value))
		}
		fmt.Println(rows)
		return nil
	}))
	// Output:
	// [a b]
	// [c d]
}

func ExampleDefer() {
	cfg, closeBroker := exampleConfig("tea", "milk")
	defer closeBroker()

	consumeAll(cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
		ack := troupe.Defer(ctx)
		go func() {
			_, err := fmt.Println(string(r.Value))
			ack.Done(err)
		}()
		return nil
	}))
	// Unordered output:
	// tea
	// milk
}

func ExampleRetryAfter() {
	cfg, closeBroker := exampleConfig("tea")
	defer closeBroker()

	consumeAll(cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
		if troupe.Retries(ctx) < 5 {
			return troupe.RetryAfter(time.Millisecond, fmt.Errorf("the till is busy"))
		}
		fmt.Println(string(r.Value), "after", troupe.Retries(ctx), "retries")
		return nil
	}))
	// Output: tea after 5 retries
}

func ExampleHandler_OrderedBy() {
	cfg, closeBroker := exampleConfig("ann:1", "bob:1", "ann:2")
	defer closeBroker()

	cfg.Concurrency = 8
	customer := func(r troupe.Record) []byte { return r.Value[:slices.Index(r.Value, ':')] }
	consumeAll(cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
		if strings.HasPrefix(string(r.Value), "ann") {
			fmt.Println(string(r.Value))
		}
		return nil
	}).OrderedBy(customer))
	// Output:
	// ann:1
	// ann:2
}
