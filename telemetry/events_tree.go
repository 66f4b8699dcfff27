package telemetry

import (
	"time"

	"go.uber.org/zap"
)

// ActorRestarted reports a restart that follows after Delay. Exhausted is set
// once the restart budget is spent and `hold` keeps it going.
type ActorRestarted struct {
	Path      string
	Restarts  int
	Delay     time.Duration
	Exhausted bool
	Err       error
	Stack     string
}

// Kind implements Event.
func (ActorRestarted) Kind() Kind {
	return Kind{"actor_restarted", zap.WarnLevel, "an actor crashed and will restart"}
}

// ActorGaveUp reports an actor whose failure goes up the tree.
type ActorGaveUp struct {
	Path  string
	Err   error
	Stack string
}

// Kind implements Event.
func (ActorGaveUp) Kind() Kind {
	return Kind{"actor_gave_up", zap.ErrorLevel, "an actor failed and will not restart"}
}

// ActorAbandoned reports an actor that outlasted its stop deadline.
type ActorAbandoned struct {
	Path string
}

// Kind implements Event.
func (ActorAbandoned) Kind() Kind {
	return Kind{"actor_abandoned", zap.ErrorLevel, "an actor did not stop in time and was abandoned"}
}

// ConsumerFailed reports the error that Run is about to return.
type ConsumerFailed struct {
	Err error
}

// Kind implements Event.
func (ConsumerFailed) Kind() Kind {
	return Kind{"consumer_failed", zap.ErrorLevel, "the consumer stopped with an error"}
}

// ConsumerStopped reports a clean stop. It, or ConsumerFailed, is a consumer's last event.
type ConsumerStopped struct{}

// Kind implements Event.
func (ConsumerStopped) Kind() Kind {
	return Kind{"consumer_stopped", zap.DebugLevel, "the consumer stopped"}
}

// SettingIgnored reports, as a consumer starts, a setting that can have no effect on it.
type SettingIgnored struct {
	Setting, Reason string
}

// Kind implements Event.
func (SettingIgnored) Kind() Kind {
	return Kind{"setting_ignored", zap.WarnLevel, "a setting has no effect"}
}
