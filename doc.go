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
// work later, with [Defer], and write to other topics with [Emit], exactly once if
// there is a transactional id. [PerTopic] combines handlers, and [Handler.With]
// wraps one in middleware. Different partitions are handled concurrently.
//
// # Configuration
//
// [Config] is one schema for code and for YAML, which [LoadConfig] reads. A zero
// field means its default, and [Zero] means zero.
//
// # Failures
//
// A handler's error means "try this record again". [RetryAfter], [Outage], [Poison],
// [Terminal] and [FailedAt] say more, and [FailureConfig] says what becomes of a
// record that keeps failing. A panic restarts that partition's worker, as
// [RestartConfig] says. By default nothing is ever skipped, and the other
// partitions go on.
//
// # A running consumer
//
// [Run] blocks until its context ends. [Start] returns a [Consumer] to pause,
// seek, commit and inspect. Events go to the log, and to [Config.Subscribers].
// A [Monitor] lists a process's consumers for the metrics, probes and dashboard
// under telemetry/.
//
// # Applications
//
// An [App] runs several consumers, plain functions and the application's own actors
// under one tree, from one file ([LoadApp]) or from code ([NewApp]).
//
// # Sending, and reading without a group
//
// [Connect] returns a [Client]. [Client.Send] returns a [Future], and
// [Client.Transact] makes sends atomic. [Client.Stream] and [Client.Fetch] read one
// partition. Its other methods manage topics, groups and offsets.
package troupe
