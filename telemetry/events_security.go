package telemetry

import (
	"time"

	"go.uber.org/zap"
)

// Authenticated reports a SASL session. A failure to get one is a ConnectionFailed.
type Authenticated struct {
	Addr      string
	Mechanism string
	// Lifetime is zero if the session never expires.
	Lifetime time.Duration
	Took     time.Duration
	// Renewed is true if the session replaces one that was about to expire.
	Renewed bool
}

// Kind implements Event.
func (Authenticated) Kind() Kind {
	return Kind{"authenticated", zap.DebugLevel, "authenticated"}
}
