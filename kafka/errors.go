package kafka

import (
	"fmt"
	"maps"
	"slices"
)

// ConfigError is one fault in a configuration.
type ConfigError struct {
	// Key is the setting's path, as in YAML: "restart.partition.window".
	Key string
	// Problem says what is wrong, and what to write instead.
	Problem string
}

func (e *ConfigError) Error() string { return fmt.Sprintf("config: %s: %s", e.Key, e.Problem) }

// SetupError reports that the other end answered, but not as the config
// expects: it is not Kafka, it wants another kind of security, or one side does
// not accept the other's credentials.
type SetupError struct {
	Problem string
	// Fix names the setting to change.
	Fix string
	// Err, if there is one, is the cause: troupe.ErrCredentials, or an error of crypto/tls.
	Err error
}

func (e *SetupError) Error() string { return e.Problem + "; " + e.Fix }

// Unwrap returns the cause.
func (e *SetupError) Unwrap() error { return e.Err }

// VersionError reports that a broker and Troupe share no version of an API, or
// that the broker lacks a pinned one.
type VersionError struct {
	Addr   string
	API    string
	Client VersionRange // what Troupe could send; one version if Pinned
	Broker VersionRange // Max is -1 if the broker does not serve the API
	Pinned bool
	// For, unless empty, is what narrowed the choice to Suitable: a setting, or the kind of request.
	For      string
	Suitable VersionRange
}

func (e *VersionError) Error() string {
	serves := "does not serve it"
	if e.Broker.Max >= 0 {
		serves = "serves " + e.Broker.String()
	}
	switch {
	case e.For != "" && e.Pinned:
		return fmt.Sprintf("%s is pinned to v%d, but %s needs %v; change or remove the pin (api_versions)",
			e.API, e.Client.Min, e.For, e.Suitable)
	case e.For != "":
		return fmt.Sprintf("%s needs %s %v, but broker %s %s; do without it, or upgrade the broker",
			e.For, e.API, e.Suitable, e.Addr, serves)
	case e.Pinned:
		return fmt.Sprintf("%s is pinned to v%d, but broker %s %s; change or remove the pin (api_versions)",
			e.API, e.Client.Min, e.Addr, serves)
	}
	return fmt.Sprintf("Troupe speaks %s %v, but broker %s %s; this needs a newer broker (Kafka 0.11 at the least)",
		e.API, e.Client, e.Addr, serves)
}

// GroupError is a refusal by the group's coordinator that no retry can overcome.
type GroupError struct {
	Group string
	// Request is the name of the API that was refused.
	Request string
	// Running is the assignor that the group uses, if that is why it refused.
	Running string
	Err     error
	// Fix says what to change, if that is known.
	Fix string
}

func (e *GroupError) Error() string {
	text := fmt.Sprintf("group %q: %s: %v", e.Group, e.Request, e.Err)
	if e.Fix != "" {
		text += "; " + e.Fix
	}
	return text
}

// Unwrap returns the cause.
func (e *GroupError) Unwrap() error { return e.Err }

// RecordError is the record that stopped a consumer.
type RecordError struct {
	TopicPartition
	Offset int64
	Err    error
}

func (e *RecordError) Error() string {
	return fmt.Sprintf("%v at offset %d: %v", e.TopicPartition, e.Offset, e.Err)
}

// Unwrap returns the cause.
func (e *RecordError) Unwrap() error { return e.Err }

// StreamError is what ended a stream.
type StreamError struct {
	TopicPartition
	// Resume follows the last record that was yielded. It is -1 if the stream never found its start.
	Resume int64
	Err    error
}

func (e *StreamError) Error() string {
	if e.Resume < 0 {
		return fmt.Sprintf("streaming %v: %v", e.TopicPartition, e.Err)
	}
	return fmt.Sprintf("streaming %v, at offset %d: %v", e.TopicPartition, e.Resume, e.Err)
}

// Unwrap returns the cause.
func (e *StreamError) Unwrap() error { return e.Err }

// TooLargeError fails a record that is above a limit. It is a MessageTooLarge.
type TooLargeError struct {
	// Size is that of a batch of this record alone. Limit is 0 if the broker would not tell it.
	Size, Limit int
	// Setting names the limit.
	Setting string
}

func (e *TooLargeError) Error() string {
	if e.Limit == 0 {
		return fmt.Sprintf("the record takes %d bytes, which is above %s", e.Size, e.Setting)
	}
	return fmt.Sprintf("the record takes %d bytes, and %s is %d", e.Size, e.Setting, e.Limit)
}

// Unwrap returns MessageTooLarge.
func (*TooLargeError) Unwrap() error { return MessageTooLarge }

// AbortableError means that a transaction cannot commit. Once it is aborted, the client can begin another.
type AbortableError struct{ Err error }

func (e *AbortableError) Error() string { return "the transaction cannot commit: " + e.Err.Error() }

// Unwrap returns the cause.
func (e *AbortableError) Unwrap() error { return e.Err }

// OffsetsError holds the error of each partition whose offset a group did not take.
type OffsetsError struct {
	Group      string
	Partitions map[TopicPartition]error
}

func (e *OffsetsError) Error() string {
	first := slices.MinFunc(slices.Collect(maps.Keys(e.Partitions)), TopicPartition.Compare)
	return fmt.Sprintf("group %q refused %d offsets; %v: %v", e.Group, len(e.Partitions), first, e.Partitions[first])
}

// Unwrap returns every partition's error.
func (e *OffsetsError) Unwrap() []error { return slices.Collect(maps.Values(e.Partitions)) }
