package telemetry

import (
	"time"

	"go.uber.org/zap"

	"github.com/troupe-go/troupe/kafka"
)

// Connecting reports a dial. Authenticated, if SASL is on, and Connected follow, or ConnectionFailed.
type Connecting struct {
	Addr string
}

// Kind implements Event.
func (Connecting) Kind() Kind {
	return Kind{"connecting", zap.DebugLevel, "connecting"}
}

// Connected reports a socket that is ready for requests.
type Connected struct {
	Addr string
}

// Kind implements Event.
func (Connected) Kind() Kind {
	return Kind{"connected", zap.DebugLevel, "connected"}
}

// Disconnected reports a socket that closed while nothing depended on it.
type Disconnected struct {
	Addr string
}

// Kind implements Event.
func (Disconnected) Kind() Kind {
	return Kind{"disconnected", zap.DebugLevel, "disconnected"}
}

// ConnectionFailed reports a dial that failed or a socket that broke. Troupe
// dials again for as long as it takes.
type ConnectionFailed struct {
	Addr string
	Err  error
}

// Kind implements Event.
func (ConnectionFailed) Kind() Kind {
	return Kind{"connection_failed", zap.WarnLevel, "connection failed"}
}

// Throttled reports that a broker enforces a quota.
type Throttled struct {
	Addr  string
	Pause time.Duration
}

// Kind implements Event.
func (Throttled) Kind() Kind {
	return Kind{"throttled", zap.InfoLevel, "the broker is throttling this client"}
}

// MetadataUpdated reports a fresh view of the cluster.
type MetadataUpdated struct {
	Brokers int
	Topics  int
}

// Kind implements Event.
func (MetadataUpdated) Kind() Kind {
	return Kind{"metadata_updated", zap.DebugLevel, "metadata updated"}
}

// PartitionsUnavailable reports partitions that have stayed without a
// reachable leader or a known start. The others go on.
type PartitionsUnavailable struct {
	Partitions []kafka.TopicPartition
	Err        error
}

// Kind implements Event.
func (PartitionsUnavailable) Kind() Kind {
	return Kind{"partitions_unavailable", zap.WarnLevel, "partitions cannot be read yet"}
}
