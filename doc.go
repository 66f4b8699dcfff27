// Package troupe runs Kafka consumers under an OTP-style supervision tree. Give
// it a [Config] and a [Handler]; it owns the group membership, the fetching, the
// commits and the recovery.
//
//	err := troupe.Run(ctx, cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
//		return bill(ctx, r.Key, r.Value)
//	}))
//
// # Handlers
//
// [Each] takes one record at a time, and [Batches] consecutive records of one
// partition. [Actors] builds a stateful handler for each partition, and [Collect]
// gathers records across partitions for a bulk write. Any of them may finish its
// work later, with [Defer]. Different partitions are handled concurrently.
//
// # Failures
//
// A handler's error means "try this record again". [RetryAfter], [Poison],
// [Terminal] and [FailedAt] say more, and [FailureConfig] says what becomes of a
// record that keeps failing. A panic restarts that partition's worker, as
// [RestartConfig] says. By default nothing is ever skipped, and the other
// partitions go on.
//
// # A running consumer
//
// [Run] blocks until its context ends. [Start] returns a [Consumer] to pause,
// seek, commit and inspect. Events go to the log, and to [Config.Subscribers].
package troupe
