package telemetry

import (
	"time"

	"go.uber.org/zap"

	"github.com/troupe-go/troupe/kafka"
)

// Gate names what a partition's next handler call waits for.
type Gate string

// The gates, in the order in which a call passes them.
const (
	// OutputGate: earlier output has filled producer.buffer_limit.
	OutputGate Gate = "output"
	// OutageGate: there is an outage, and only probes are made.
	OutageGate Gate = "outage"
	// ConcurrencyGate: max_concurrency calls are running.
	ConcurrencyGate Gate = "max_concurrency"
	// RateGate: rate_limit has been reached.
	RateGate Gate = "rate_limit"
)

// Flow is the limits on a consumer's handler calls, as they are now.
type Flow struct {
	// RateLimit is in records a second. It and MaxConcurrency are zero if there is no limit.
	RateLimit      float64 `json:"rate_limit"`
	Concurrency    int     `json:"concurrency"`
	MaxConcurrency int     `json:"max_concurrency"`
	// Outage is nil unless there is one.
	Outage *Outage `json:"outage,omitempty"`
}

// Outage is a time in which a consumer makes no handler calls but probes.
type Outage struct {
	Since time.Time `json:"since"`
	// Breaker says that failure.breaker began it, and not a handler's Outage error.
	Breaker bool `json:"breaker"`
	// Error is the latest failure.
	Error string `json:"error"`
	// Probes counts those that have failed.
	Probes int `json:"probes"`
	// NextProbe is the earliest time of the next probe. It is zero while one is running.
	NextProbe time.Time `json:"next_probe,omitzero"`
	// OnlyProbe is set if order leaves just one record to probe with. If that record is at fault, the outage lasts
	// until it is released.
	OnlyProbe *Probe `json:"only_probe,omitempty"`
}

// Probe is a record, or the first of a batch, that is tried during an outage.
type Probe struct {
	kafka.TopicPartition
	Offset int64 `json:"offset"`
}

// OutageBegan reports that all handler calls have stopped, after a failure at this record.
type OutageBegan struct {
	kafka.TopicPartition
	Offset int64
	// Breaker says that failure.breaker began it, and not a handler's Outage error.
	Breaker bool
	// Wait is the time until the first probe.
	Wait time.Duration
	Err  error
}

// Kind implements Event.
func (OutageBegan) Kind() Kind {
	return Kind{"outage_began", zap.WarnLevel, "the downstream is failing; handler calls wait until a probe passes"}
}

// OutageEnded reports that a probe has passed, after so many that failed. It is logged as a warning, so that a log
// that shows the outage also shows its end.
type OutageEnded struct {
	Lasted time.Duration
	Probes int
}

// Kind implements Event.
func (OutageEnded) Kind() Kind {
	return Kind{"outage_ended", zap.WarnLevel, "a probe has passed; handler calls go on"}
}
