package coordinator

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

var (
	// ErrSessionExpired is why partitions are lost when the coordinator has been
	// silent, or the process frozen, for the session timeout.
	ErrSessionExpired = errors.New("no heartbeat was answered within the session timeout")
	// ErrDrainTimeout means that a handler was still running after drain_timeout.
	ErrDrainTimeout = errors.New("a handler was still running after drain_timeout")
	// ErrNoOffset means that a partition has no committed offset, and start_at is none.
	ErrNoOffset = errors.New("there is no committed offset, and start_at is none")
	// ErrStopped is the error of an operation on a consumer that has stopped.
	ErrStopped = errors.New("the consumer has stopped")

	errManagerStopped = errors.New("the group manager was stopped")
)

// dropped reports whether the coordinator no longer counts the member in its generation.
func dropped(err error) bool {
	return errors.Is(err, kafka.UnknownMemberID) || errors.Is(err, kafka.IllegalGeneration) || errors.Is(err, kafka.GroupIDNotFound)
}

// GroupError is a refusal by the group's coordinator that no retry can overcome.
type GroupError struct {
	Group   string
	Request string
	// Running is the assignor that the group uses, if that is why it refused.
	Running string
	Err     error
}

func (e *GroupError) Error() string {
	text := fmt.Sprintf("group %q: %s: %v", e.Group, e.Request, e.Err)
	switch advice := actors.GroupAdvice(e.Err); {
	case e.Running != "":
		return fmt.Sprintf("%s; the group runs the assignor %q, so set membership.assignors: [%s]", text, e.Running, e.Running)
	case advice != "":
		return text + advice
	case errors.Is(e.Err, kafka.UnsupportedVersion), errors.As(e.Err, new(*wire.VersionError)) && e.Request == kmsg.ConsumerGroupHeartbeat.Name():
		return text + "; membership.protocol: consumer needs Kafka 4.0; set it to classic"
	}
	return text
}

// Unwrap returns the cause.
func (e *GroupError) Unwrap() error { return e.Err }
