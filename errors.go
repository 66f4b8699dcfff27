package troupe

import (
	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/coordinator"
	"github.com/troupe-go/troupe/internal/partitionworker"
	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/internal/stream"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// The error types, for errors.As.
type (
	// ConfigError is one fault in a Config, with its Key. Validation joins all that it finds.
	ConfigError = kafka.ConfigError
	// Code is a broker's error code. Its text is Kafka's name for it, and
	// package kafka has a constant for each.
	Code = kafka.Code
	// RecordError is the record at which a consumer stopped: its Topic, Partition and Offset, and Err.
	RecordError = kafka.RecordError
	// CommitError is a commit that failed, with its Group, Topic, Partition, Offset, Class and Err.
	CommitError = telemetry.CommitError
	// GroupError is a refusal by the group's coordinator that no retry can overcome.
	GroupError = kafka.GroupError
	// VersionError is a broker that lacks a needed or a pinned API version.
	VersionError = kafka.VersionError
	// SetupError is a server that is not Kafka, or that wants other security settings. Its Fix names the one to change.
	SetupError = kafka.SetupError
	// StreamError is what ended a stream, with the offset to Resume from.
	StreamError = kafka.StreamError
	// TooLargeError fails a record that is above a limit, with both sizes and the setting's name.
	TooLargeError = kafka.TooLargeError
	// AbortableError means that a transaction cannot commit. Once it is aborted, the client can begin another.
	AbortableError = kafka.AbortableError
	// OffsetsError holds the error of each partition whose offset a group did not take.
	OffsetsError = kafka.OffsetsError
	// PanicError is a recovered panic, with its Stack.
	PanicError = supervisor.PanicError
)

// The sentinel errors, for errors.Is.
var (
	// ErrDrainTimeout means that a handler was still running after drain_timeout, and was abandoned.
	ErrDrainTimeout = coordinator.ErrDrainTimeout
	// ErrHandlerTimeout is the failure of a call that outlasted handler_timeout.
	ErrHandlerTimeout = partitionworker.ErrHandlerTimeout
	// ErrFenced is the cause of a handler's context that ended because its work no longer counts.
	ErrFenced = partitionworker.ErrFenced
	// ErrRestartsExhausted means that an actor spent its restart budget under `escalate`.
	ErrRestartsExhausted = supervisor.ErrBudgetSpent
	// ErrNoOffset means that a partition has no committed offset, and start_at is none.
	ErrNoOffset = coordinator.ErrNoOffset
	// ErrSessionExpired means that the coordinator answered no heartbeat for the session timeout.
	ErrSessionExpired = coordinator.ErrSessionExpired
	// ErrNotOwned means that the partition is not assigned to this consumer.
	ErrNotOwned = committer.ErrNotOwned
	// ErrNotHeld means that no record is held at the offset that was to be released.
	ErrNotHeld = partitionworker.ErrNotHeld
	// ErrNotParked means that no parked key has its oldest record at the offset that was named.
	ErrNotParked = partitionworker.ErrNotParked
	// ErrDeadLettered means that the consumer stopped under dead_letter_and_stop.
	ErrDeadLettered = core.ErrDeadLettered
	// ErrCallCycle means that a Call would wait for the handler that makes it.
	ErrCallCycle = partitionworker.ErrCallCycle
	// ErrMailboxFull means that 10,000 casts and calls are waiting for the handler.
	ErrMailboxFull = partitionworker.ErrMailboxFull
	// ErrNoCallback means that the handler's Actor has no Call, or no Cast.
	ErrNoCallback = partitionworker.ErrNoCallback
	// ErrCredentials means that a broker, a token endpoint or a KDC rejected the credentials. It comes inside a [SetupError].
	ErrCredentials = wire.ErrCredentials
	// ErrOpenTransaction means that a stream could not reach the log's end, since a transaction there stayed open for request_timeout.
	ErrOpenTransaction = stream.ErrOpenTransaction
	// ErrStopped means that the consumer has stopped.
	ErrStopped = coordinator.ErrStopped
	// ErrClosed means that the client is closed.
	ErrClosed = actors.ErrClosed

	// ErrDeliveryTimeout fails a record that was not acknowledged within delivery_timeout.
	ErrDeliveryTimeout = producer.ErrDeliveryTimeout
	// ErrOutcomeUnknown is part of a failure after which the record may be in the log, the transaction
	// committed, or the topic or group changed.
	ErrOutcomeUnknown = producer.ErrOutcomeUnknown
	// ErrProducerFenced means that the transactional id is no longer this client's. Close it.
	ErrProducerFenced = producer.ErrFenced
	// ErrAborted is why a transaction's records failed, when Abort was called.
	ErrAborted = producer.ErrAborted
	// ErrTransactionEnded refuses work for a transaction after its Commit.
	ErrTransactionEnded = producer.ErrTransactionEnded
)
