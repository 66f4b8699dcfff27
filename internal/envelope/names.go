package envelope

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	infix = ".troupe."
	// maxPart lets a group's name and a topic's fit in one name of 249 characters, with the hash of a second spelling.
	maxPart = 110
)

var (
	illegal  = regexp.MustCompile(`[^a-zA-Z0-9._-]`)
	reserved = regexp.MustCompile(`\.troupe\.(?:(?:[0-9a-f]{8}\.)?(?:dlq|control)|backstop|(.+)\.(?:replay|parked|state)|(.+)\.retry\.[0-9]+)$`)
)

// namePart makes a name fit into a topic's, such that different names stay different.
func namePart(name string) string {
	if len(name) <= maxPart && !illegal.MatchString(name) && !strings.Contains("."+name+".", infix) {
		return name
	}
	sum, legal := sha256.Sum256([]byte(name)), strings.ReplaceAll(illegal.ReplaceAllString(name, "-"), ".", "-")
	return fmt.Sprintf("%.*s-%x", maxPart-17, legal, sum[:8])
}

// DeadLetterTopic is a group's dead-letter topic, unless its config names another.
func DeadLetterTopic(group string) string { return namePart(group) + infix + "dlq" }

// BackstopTopic is where the broker writes a share group's records that have run out of deliveries. A broker wants that prefix.
func BackstopTopic(group string) string { return "dlq." + namePart(group) + infix + "backstop" }

// MaxRetryTopics is the most that one source may have.
const MaxRetryTopics = 16

// RetryTopic is where a group's records of source wait for their nth retry, counted from 1.
func RetryTopic(group, source string, n int) string {
	return namePart(group) + infix + namePart(source) + ".retry." + strconv.Itoa(n)
}

// ReplayTopic is where a group's dead letters of source are replayed to.
func ReplayTopic(group, source string) string {
	return namePart(group) + infix + namePart(source) + ".replay"
}

// ParkedTopic is where a group's records of source wait behind a broken key.
func ParkedTopic(group, source string) string {
	return namePart(group) + infix + namePart(source) + ".parked"
}

// StateTopic is where a group's keyed actor keeps its state.
func StateTopic(group, actor string) string {
	return namePart(group) + infix + namePart(actor) + ".state"
}

// IsStateOf reports whether a topic is the state topic of any of a group's actors.
func IsStateOf(group, topic string) bool {
	return strings.HasPrefix(topic, namePart(group)+infix) && strings.HasSuffix(topic, ".state") && Reserved(topic)
}

// Spellings lists the names that a topic may be stored under, the usual one first. Kafka refuses a topic whose
// name differs from another's only by '.' and '_'. If the group or the source has either, there is a second
// spelling for that case. It keeps the prefix GROUP.troupe., on which rights are granted.
func Spellings(name string) []string {
	group, rest, _ := strings.Cut(name, infix)
	sources := reserved.FindStringSubmatch(name)
	if sources == nil || !strings.ContainsAny(group+sources[1]+sources[2], "._") {
		return []string{name}
	}
	sum := sha256.Sum256([]byte(name))
	return []string{name, fmt.Sprintf("%s%s%x.%s", group, infix, sum[:4], rest)}
}

// Reserved reports whether a topic's name is one that this package makes, for any group.
func Reserved(topic string) bool { return reserved.MatchString(topic) }

// HoldsEntries reports whether a topic is Reserved or is the configured dead-letter topic. No topic_pattern matches those.
func HoldsEntries(topic, deadLetterTopic string) bool {
	return topic == deadLetterTopic || Reserved(topic)
}
