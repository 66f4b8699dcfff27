package telemetry

import "go.uber.org/zap/zapcore"

// Event is something that happened. A subscriber switches on its type.
type Event interface {
	Kind() Kind
}

// Kind is what all events of one type have in common.
type Kind struct {
	// Name is the counter's name, and the log line's "event" field.
	Name    string
	Level   zapcore.Level
	Message string
}
