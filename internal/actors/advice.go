package actors

import (
	"errors"

	"github.com/troupe-go/troupe/kafka"
)

// Advise adds to an error what to do about it. GroupAdvice then has nothing to add.
func Advise(err error, fix string) error { return advised{err, fix} }

type advised struct {
	error
	fix string
}

func (a advised) Error() string { return a.error.Error() + "; " + a.fix }
func (a advised) Unwrap() error { return a.error }

// GroupAdvice returns what to append to the text of a refusal that a consumer got: what to do about it, or nothing.
func GroupAdvice(err error) string {
	if code, _ := errors.AsType[kafka.Code](err); groupAdvice[code] != "" && !errors.As(err, new(advised)) {
		return "; " + groupAdvice[code]
	}
	return ""
}

var groupAdvice = map[kafka.Code]string{
	kafka.GroupAuthorizationFailed:  "grant this principal Read on the group",
	kafka.TopicAuthorizationFailed:  "grant this principal Read on the topic",
	kafka.FencedInstanceID:          "another member uses the same membership.instance_id",
	kafka.UnreleasedInstanceID:      "another member uses the same membership.instance_id",
	kafka.InvalidSessionTimeout:     "set membership.session_timeout within the broker's group.min.session.timeout.ms and group.max.session.timeout.ms",
	kafka.InconsistentGroupProtocol: "set membership.assignors and membership.protocol to what the group's other members use",
	kafka.GroupMaxSizeReached:       "run fewer members, or raise the broker's group.max.size",
}
