package actors

import (
	"errors"

	"github.com/troupe-go/troupe/kafka"
)

// GroupAdvice returns what to append to the text of a refusal that a consumer got: what to do about it, or nothing.
func GroupAdvice(err error) string {
	if code, _ := errors.AsType[kafka.Code](err); groupAdvice[code] != "" {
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
