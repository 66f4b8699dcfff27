// Package troupe runs Kafka consumers that recover from failures by themselves. You write a handler. Troupe joins the
// group, fetches, commits, retries failed records, and restarts what crashes, under an OTP-style supervision tree.
//
//	cfg := troupe.Config{Brokers: []string{"localhost:9092"}, Group: "billing", Topics: []string{"orders"}}
//	err := troupe.Run(ctx, cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
//		fmt.Printf("%s\n", r.Value)
//		return nil // an error means "try this record again"
//	}))
//
// [Run] blocks until ctx ends. It then lets running calls finish, commits, and leaves the group. Every record is
// handled at least once. By default each partition is handled in order, and different partitions run concurrently.
//
// # Configuration
//
// Write a [Config] in Go, or read it from YAML with [LoadConfig]. A zero field takes its default; use [Zero] to mean
// zero. Doc comments name settings by their YAML keys, such as failure.then for Config.Failure.Then.
//
// # Handlers
//
//   - [Each] handles one [Record] at a time. Raise [Config.Concurrency] to handle several keys of a partition at
//     once.
//   - [Batches] handles a [Batch] of one partition's records.
//   - [Collect] gathers records from all partitions, for a bulk write.
//   - [Actors] builds an [Actor] for each partition, which can keep state in memory.
//
// [PerTopic] gives each topic its own handler, and [Handler.With] adds middleware. Inside a handler, [Emit] writes to
// another topic, and [Defer] lets you finish the record later.
//
// # Failures
//
// When a handler returns an error, Troupe tries the record again. After three attempts, [FailureConfig] says what
// follows. The default is [Hold]: Troupe keeps trying that record and skips nothing, while the other partitions go
// on. [DeadLetter] and [Park] let its own partition go on too.
//
// A handler can say more with its error:
//
//   - [RetryAfter]: wait, and do not count this attempt.
//   - [Outage]: the downstream is down, so suspend all calls.
//   - [Poison]: this record can never succeed.
//   - [Terminal]: stop the consumer.
//   - [FailedAt]: this record of the batch failed, and those before it are done.
//
// A panic restarts only that partition's worker, as [RestartConfig] says.
//
// # A running consumer
//
// [Start] is Run in the background. It returns a [Consumer], with methods such as [Consumer.Pause], [Consumer.Seek]
// and [Consumer.Snapshot]. Events go to the log and to [Config.Subscribers]. For metrics, health probes and a
// dashboard, set a [Monitor] and serve it with [github.com/troupe-go/troupe/telemetry/serve].
//
// An [App] runs several consumers and background tasks in one process. Make one with [LoadApp] or [NewApp].
//
// # Sending, and reading without a group
//
// [Connect] returns a [Client]. [Client.Send] sends a [Message] and returns a [Future] of the result.
// [Client.Transact] makes several sends atomic. [Client.Stream] reads one partition. The client's other methods
// manage topics, groups and offsets.
//
// # Other packages
//
//   - [github.com/troupe-go/troupe/serde] decodes and encodes JSON, Avro and Protobuf values.
//   - [github.com/troupe-go/troupe/keyed] keeps durable state and timers for each key.
//   - [github.com/troupe-go/troupe/pipeline] transforms one topic into another.
//   - [github.com/troupe-go/troupe/deadletter] lists and replays dead letters.
//   - [github.com/troupe-go/troupe/troupetest] tests handlers without a broker.
//
// The manual is in the repository's docs directory.
package troupe
