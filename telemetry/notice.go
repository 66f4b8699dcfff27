package telemetry

import (
	"time"

	"go.uber.org/zap/zapcore"
)

// Notice is an event as text, for a page or a report.
type Notice struct {
	At time.Time `json:"at"`
	// Source is the name of the consumer or the client.
	Source string `json:"source"`
	// Event, Level and Message are those of its Kind.
	Event   string        `json:"event"`
	Level   zapcore.Level `json:"level"`
	Message string        `json:"message"`
	// Place is the partition, actor or broker that it is about, if any.
	Place string `json:"place,omitempty"`
	// Detail is the event's fields, but for its error and its stack.
	Detail string `json:"detail"`
	Error  string `json:"error,omitempty"`
	// Times counts the failures of this kind, at the same place, of which this is the latest.
	Times int `json:"times"`
	// Offsets lists the latest twenty different offsets that they were at, oldest first.
	Offsets []int64 `json:"offsets,omitempty"`
	// Partitions counts those that a rebalance has assigned, revoked or lost.
	Partitions int `json:"partitions,omitempty"`
}
