package kafka_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/troupe-go/troupe/kafka"
)

func TestARefusedTopicNameIsToldTheRuleThatItBreaks(t *testing.T) {
	for name, rule := range map[string]string{"": "1 to 249", "a b": "letters", ".": "reserves", "..": "reserves"} {
		if err := kafka.CheckTopic(name); !errors.Is(err, kafka.InvalidTopicException) || !strings.Contains(err.Error(), rule) {
			t.Errorf("CheckTopic(%q) = %v, want an error that says %q", name, err, rule)
		}
	}
}
