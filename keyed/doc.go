// Package keyed keeps durable state and timers for each record key. Use it for running totals, sessions and joins.
// The state survives crashes, and moves with its partition in a rebalance.
//
// This consumer counts each customer's orders:
//
//	type Total struct{ Orders int }
//	totals := keyed.New("totals", serde.JSON[Total](), keyed.Actor[Total]{
//		Record: func(ctx context.Context, k *keyed.Key[Total], r troupe.Record) error {
//			k.State.Orders++
//			return nil
//		},
//	})
//	err := troupe.Run(ctx, cfg, totals.Handler())
//
// # Handling a key
//
// [New] takes a name, a codec for the state, and an [Actor], which is the functions to call for each key. Run
// [Actors.Handler] in any consumer that has a group. [Typed] decodes records for you.
//
// Each call gets a [Key]. Change its State, set a timer with [Key.SetTimer], write output with [Key.Emit], or remove
// the key with [Key.Delete]. None of that takes effect unless the call returns nil.
//
// Each record counts exactly once, with no further setting: state, timers, output and offsets commit in one Kafka
// transaction.
//
// # Reading state
//
// [Actors.Get] and [Actors.Scan] read committed state, from any goroutine. If another instance owns the key, the
// error is an [ElsewhereError] with that instance's address.
//
// # Where the state is kept
//
// The state is stored in a compacted Kafka topic. Each instance keeps a copy of its own partitions' state, by default
// in memory. If that is too large or too slow to restore, use [WithStore] and
// [github.com/troupe-go/troupe/keyed/disk].
//
// docs/keyed.md is the guide.
package keyed
