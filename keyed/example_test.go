package keyed_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/keyed"
	"github.com/troupe-go/troupe/serde"
)

// Each customer's orders are counted, and the count is sent on once the customer has been idle for half an hour.
func Example() {
	type Total struct{ Orders int }
	totals := keyed.New("totals", serde.JSON[Total](), keyed.Actor[Total]{
		Record: func(_ context.Context, k *keyed.Key[Total], r troupe.Record) error {
			k.State.Orders++
			k.SetTimer("idle", r.Timestamp.Add(30*time.Minute))
			return nil
		},
		Timer: func(_ context.Context, k *keyed.Key[Total], _ string) error {
			closed := troupe.Message{Key: k.Key, Value: fmt.Append(nil, k.State.Orders)}
			k.Delete()
			return k.Emit(troupe.To("sessions"), closed)
		},
	})
	cfg := troupe.Config{Brokers: []string{"localhost:9092"}, Group: "billing", Topics: []string{"orders"}}
	if err := troupe.Run(context.Background(), cfg, totals.Handler()); err != nil {
		log.Fatal(err)
	}
}
