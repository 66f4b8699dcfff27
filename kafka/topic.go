package kafka

import (
	"fmt"
	"regexp"
)

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

type topicNameError string

func (e topicNameError) Error() string {
	if e == "." || e == ".." {
		return fmt.Sprintf("%q is not a topic name, since Kafka reserves it", string(e))
	}
	return fmt.Sprintf("%.300q is not a topic name, which has 1 to 249 letters, digits, dots, underscores and hyphens", string(e))
}

func (topicNameError) Unwrap() error { return InvalidTopicException }

// CheckTopic returns an InvalidTopicException unless Kafka allows a topic of that name.
func CheckTopic(name string) error {
	if len(name) > 249 || !topicName.MatchString(name) || name == "." || name == ".." {
		return topicNameError(name)
	}
	return nil
}
