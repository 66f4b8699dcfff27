// Command service runs three consumers and two tasks from one file. It needs the topics orders and invoices. An order
// whose value is "poison" holds its key, and one that is "slow" takes three seconds, so docs/runbook.md can be tried on it.
//
//	BROKERS=localhost:9092 OPERATOR_TOKEN=secret go run ./examples/service -config examples/service/app.yaml
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/examples/internal/example"
	"github.com/troupe-go/troupe/telemetry/serve"
)

var (
	config = flag.String("config", "app.yaml", "the application's file")
	listen = flag.String("listen", "127.0.0.1:8080", "where to serve the dashboard, the metrics, the probes and the operator's handler")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	app, err := troupe.LoadApp(*config)
	if err != nil {
		return err
	}
	app.Config.LogHandler = slog.Default().Handler()

	var audited ledger
	app.Go("http", serve.Task(*listen, app.Monitor(), serve.Options{Authorize: example.Authorize}))
	app.Go("report", audited.report)
	app.Consume("billing", troupe.Each(bill))
	app.Consume("shipping", troupe.Each(ship))
	app.Consume("audit", troupe.Batches(audited.add))

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return app.Run(ctx)
}

func bill(ctx context.Context, order troupe.Record) error {
	if string(order.Value) == "poison" {
		return errors.New("the order has no currency")
	}
	dawdle(order)
	return troupe.Emit(ctx, order, troupe.To("invoices"), troupe.Message{Key: order.Key, Value: order.Value})
}

func ship(_ context.Context, invoice troupe.Record) error {
	dawdle(invoice)
	_, err := fmt.Printf("shipped %d/%d\n", invoice.Partition, invoice.Offset)
	return err
}

// dawdle stands in for a slow downstream.
func dawdle(r troupe.Record) {
	if string(r.Value) == "slow" {
		time.Sleep(3 * time.Second)
	}
}

// ledger counts the records of both topics.
type ledger struct{ records atomic.Int64 }

func (l *ledger) add(_ context.Context, b troupe.Batch) error {
	l.records.Add(int64(b.Len()))
	return nil
}

// report prints the count every ten seconds, and a last time after the consumers have drained.
func (l *ledger) report(ctx context.Context) error {
	for ctx.Err() == nil {
		select {
		case <-time.After(10 * time.Second):
		case <-ctx.Done():
		}
		if _, err := fmt.Printf("audited %d records\n", l.records.Load()); err != nil {
			return err
		}
	}
	return nil
}
