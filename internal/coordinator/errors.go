package coordinator

import (
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/share"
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

// groupError describes the refusal of a request. running is the group's assignor, if that is known to be the reason.
func groupError(group string, request kmsg.Key, running string, err error) *kafka.GroupError {
	fix := strings.TrimPrefix(actors.GroupAdvice(err), "; ")
	noConsumerProtocol := errors.Is(err, kafka.UnsupportedVersion) || request == kmsg.ConsumerGroupHeartbeat && errors.As(err, new(*kafka.VersionError))
	switch {
	case running != "":
		fix = fmt.Sprintf("the group runs the assignor %q, so set membership.assignors: [%s]", running, running)
	case request == kmsg.ShareGroupHeartbeat && (errors.Is(err, kafka.UnsupportedVersion) || errors.As(err, new(*kafka.VersionError))):
		fix = share.Needs
	case request == kmsg.ShareGroupHeartbeat && errors.Is(err, kafka.GroupIDNotFound):
		fix = "a group of another protocol has this name; give the share group a name of its own"
	case fix == "" && noConsumerProtocol:
		fix = "membership.protocol: consumer needs Kafka 4.0; set it to classic"
	}
	return &kafka.GroupError{Group: group, Request: request.Name(), Running: running, Err: err, Fix: fix}
}
