package troupe

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
)

// Origin is a place in a log that is not an offset: Earliest, Latest, or a time from [At].
type Origin string

// The two ends of a log.
const (
	Earliest Origin = "earliest"
	Latest   Origin = "latest"
)

// None makes the consumer stop rather than choose an offset, as StartAt or OutOfRange. As a [Rate], it means no
// limit.
const None = "none"

// At is the first record whose timestamp is t or later.
func At(t time.Time) Origin { return Origin(t.Format(time.RFC3339Nano)) }

// timestamp returns the origin as ListOffsets takes it.
func (o Origin) timestamp() (int64, error) {
	switch Origin(strings.ToLower(string(o))) {
	case Earliest:
		return actors.EarliestTimestamp, nil
	case Latest:
		return actors.LatestTimestamp, nil
	}
	t, err := schema.ParseTime(string(o))
	if errors.Is(err, schema.ErrNoZone) {
		return 0, fmt.Errorf("%q is not an exact time: %w", string(o), err)
	} else if err != nil {
		return 0, fmt.Errorf("%q is not earliest, latest, or an RFC 3339 time such as 2026-01-02T15:04:05Z", string(o))
	}
	return actors.Timestamp(t), nil
}

// Isolation says whether records of open and aborted transactions are delivered.
type Isolation string

// The isolation levels.
const (
	ReadCommitted   Isolation = "read_committed"
	ReadUncommitted Isolation = "read_uncommitted"
)

// Ordering says which records of a partition must wait for each other.
type Ordering string

const (
	// ByKey keeps the records of a key in order. At a concurrency of 1, that is all of a partition's.
	ByKey Ordering = "key"
	// Unordered lets any record run beside any other, and pass one that has failed.
	Unordered Ordering = "none"
)

// Protocol is a group protocol.
type Protocol string

const (
	// ClassicProtocol works with every broker, and with members of any client.
	ClassicProtocol Protocol = "classic"
	// ConsumerProtocol is KIP-848, from Kafka 4.0. The broker chooses the assignor and the heartbeat interval.
	ConsumerProtocol Protocol = "consumer"
	// ShareProtocol makes the topics a work queue (KIP-932, from Kafka 4.2): members share partitions, and records have no order.
	ShareProtocol Protocol = "share"
)

// Action is what becomes of a record that is out of attempts.
type Action string

const (
	// Hold keeps trying, with a growing backoff, and never skips. It is a value of both a failure's Then and a restart's
	// OnExhausted.
	Hold = "hold"
	// Stop stops the consumer, with the record uncommitted.
	Stop Action = "stop"
	// Skip reports the record and goes on.
	Skip Action = "skip"
	// Park moves the record to the group's parked topic, where the later records of its key wait behind it. It is tried
	// at growing intervals, and once it passes the others follow in order.
	Park Action = "park"
	// DeadLetter writes the record to the dead-letter topic or sink, and goes on.
	DeadLetter Action = "dead_letter"
	// DeadLetterAndStop does the same, commits the record, and stops the consumer with [ErrDeadLettered].
	DeadLetterAndStop Action = "dead_letter_and_stop"
)

// The values of a RestartPolicy's Type and OnExhausted.
const (
	// Permanent and Transient actors restart after a crash.
	Permanent = supervisor.Permanent
	Transient = supervisor.Transient
	// Temporary actors never restart, so that one's crash stops the consumer.
	Temporary = supervisor.Temporary
	// Escalate stops the consumer once the restart budget is spent.
	Escalate = supervisor.Escalate
)

// Assignor is a named way to divide partitions under the classic protocol. The
// members of a group must have at least one name in common.
type Assignor struct {
	// Name is the protocol name sent in JoinGroup.
	Name string
	// Cooperative lets members keep their partitions through a rebalance. A
	// partition that changes hands then takes two rounds, and Assign should
	// leave each member's Owned in place when it is called for the second.
	Cooperative bool
	// Assign returns the final target: every partition of every subscribed
	// topic, each given to one of its subscribers. It must not change the group.
	Assign func(AssignorGroup) AssignorPlan
}

type (
	// AssignorGroup is the Members, each with its ID and Topics, and each topic's count of Partitions.
	AssignorGroup = kafka.AssignorGroup
	// AssignorPlan lists each member's partitions, by member id.
	AssignorPlan = kafka.AssignorPlan
)

// Partitions lists partition numbers. Nil means all of the topic's, and is "all" in YAML.
type Partitions []int32

// UnmarshalText reads "all", or numbers with commas between them.
func (p *Partitions) UnmarshalText(text []byte) error {
	*p = nil
	if strings.EqualFold(strings.TrimSpace(string(text)), "all") {
		return nil
	}
	for item := range strings.SplitSeq(string(text), ",") {
		n, err := schema.ParseInt(item, 32)
		if err != nil {
			return errors.New("write all, or a list of partition numbers")
		}
		*p = append(*p, int32(n))
	}
	return nil
}

// MarshalText writes what UnmarshalText reads.
func (p Partitions) MarshalText() ([]byte, error) {
	if p == nil {
		return []byte("all"), nil
	}
	return []byte(strings.ReplaceAll(strings.Trim(fmt.Sprint([]int32(p)), "[]"), " ", ",")), nil
}

// Size is a number of bytes. In YAML it may have a unit: 64MiB, 1.5GB.
type Size int64

// The binary units of Size.
const (
	KiB Size = 1 << 10
	MiB Size = 1 << 20
	GiB Size = 1 << 30
)

// UnmarshalText reads a number and a unit, in any letter case.
func (s *Size) UnmarshalText(text []byte) error {
	bytes, err := schema.ParseSize(string(text))
	if err == nil {
		*s = Size(bytes)
	}
	return err
}

type (
	// DeadLetterEntry is the original Record with its Group, Stage, Error and
	// Attempts. Its ID method gives a key that a redelivery shares.
	DeadLetterEntry = kafka.DeadLetterEntry
	// Payload says how an entry keeps the record's key, value and headers, and the error's text.
	Payload = kafka.Payload
)

const (
	// Raw keeps them as they are.
	Raw = kafka.Raw
	// Redacted leaves them out of a dead letter, which then cannot be replayed.
	Redacted = kafka.Redacted
	// Encrypted seals them with AES-256-GCM, in retry topics too.
	Encrypted = kafka.Encrypted
)

// Acks says who must have a record before its future resolves.
type Acks string

const (
	// AcksAll waits for all replicas in sync. Only this can be idempotent.
	AcksAll Acks = "all"
	// AcksLeader waits for the leader. A retry may repeat a record, and a failover lose one.
	AcksLeader Acks = "leader"
	// AcksNone waits only for the write to the socket.
	AcksNone Acks = "none"
)

// Idempotence says whether sends use a producer id. Before Kafka 2.8, one needs IdempotentWrite on the cluster.
type Idempotence string

const (
	// Idempotent sends fail if the cluster grants no producer id.
	Idempotent Idempotence = "true"
	// NotIdempotent sends ask for none. They keep their order, but a lost answer may repeat a record.
	NotIdempotent Idempotence = "false"
	// IdempotentIfGranted sends go on without one if it is refused, after a warning.
	IdempotentIfGranted Idempotence = "if_granted"
)

// Compression is a codec, for the config or for a [Target].
type Compression string

// The codecs.
const (
	Uncompressed Compression = "none"
	Gzip         Compression = "gzip"
	Snappy       Compression = "snappy"
	LZ4          Compression = "lz4"
	Zstd         Compression = "zstd"
)
