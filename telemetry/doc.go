// Package telemetry has the types in which a consumer reports what it is doing: events, and the parts of a snapshot.
//
// # Events
//
// An [Event] is something that happened. Each is also a log line and a counter, named by its [Kind]. To act on
// events, add a subscriber to the config:
//
//	cfg.Subscribers = append(cfg.Subscribers, func(event telemetry.Event) {
//		if e, ok := event.(telemetry.PartitionHeld); ok {
//			fmt.Println("stuck at", e.Topic, e.Partition, e.Offset, e.Err)
//		}
//	})
//
// These are the events that most programs want:
//
//   - [HandlerFailed]: a call returned an error, panicked or timed out.
//   - [PartitionHeld], [KeyParked], [DeadLettered] and [RecordSkipped]: a record failed all its attempts.
//   - [Assigned], [Revoked] and [Lost]: the consumer gained or gave up partitions.
//   - [CommitFailed] and [ConsumerFailed]: a commit failed, or the consumer stopped with an error.
//
// # Snapshots
//
// troupe.Consumer.Snapshot returns a consumer's present state. It has a [Partition] for each partition, with its
// [PartitionState], lag and latest [Failure]. Its [Member] is the consumer's standing in the group, and its [Flow]
// the limits in force.
//
// # Metrics, probes and traces
//
// [github.com/troupe-go/troupe/telemetry/serve] serves Prometheus metrics, health probes, a dashboard and an
// operator's commands in one call. The subpackages prom, health, dashboard and operator offer those one by one. For
// OpenTelemetry, use tracing and otelmetrics.
//
// No event or snapshot has a record's value or headers, and none has its key unless show_keys is set. The text of a
// handler's error is passed on as it is.
//
// docs/observability.md is the guide.
package telemetry
