package producer

import (
	"fmt"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
)

// Compression names a codec: none, gzip, snappy, lz4 or zstd.
type Compression string

// Target says where a message goes. Make one with [To].
type Target struct {
	topic       string
	compression Compression
	partition   int32
	fixed       bool
	verbatim    bool
	unbuffered  bool
}

// To is the partition of a topic that the partitioner chooses.
func To(topic string) Target { return Target{topic: topic} }

// Verbatim is the same target for Troupe's own records in a transaction. The
// application's middleware and partitioner do not see them.
func Verbatim(t Target) Target {
	t.verbatim = true
	return t
}

// Unbuffered is the same target for a message whose memory the caller bounds. It takes none of the buffer, so that its send never waits.
func Unbuffered(t Target) Target {
	t.unbuffered = true
	return t
}

// Routes reports whether the partitions of a target are known, so that a message for it goes straight into a batch.
func (p *Producer) Routes(to *Target) bool {
	t, known := p.topics.Load(to.topic)
	return known && t.(*topic).layout.Load().has(to)
}

// Partition is one partition of the same topic.
func (t Target) Partition(number int32) Target {
	t.partition, t.fixed = number, true
	return t
}

// Compression is the same target, with this codec in place of the configured one.
func (t Target) Compression(codec Compression) Target {
	t.compression = codec
	return t
}

// Topic returns the topic's name.
func (t Target) Topic() string { return t.topic }

// Fixed returns the partition, if the target names one.
func (t Target) Fixed() (partition int32, ok bool) { return t.partition, t.fixed }

// Partitioner chooses among a topic's partitions, from 0, or returns a negative
// number to leave the choice to the default. It is called from many goroutines,
// and must neither send nor keep the message's bytes.
type Partitioner func(topic string, m kafka.Message, partitions int32) int32

// decide returns the target with the partitioner's choice, so that it is not asked again.
func (f Partitioner) decide(to Target, m *kafka.Message, partitions int32) (decided Target, err error) {
	defer func() {
		if value := recover(); value != nil {
			decided, err = to, fmt.Errorf("the partitioner failed: %w", supervisor.Recovered(value))
		}
	}()
	switch chosen := f(to.topic, *m, partitions); {
	case chosen >= partitions:
		return to, fmt.Errorf("the partitioner chose partition %d, and the topic has %d: %w", chosen, partitions, kafka.UnknownTopicOrPartition)
	case chosen < 0:
		return Verbatim(to), nil
	default:
		return to.Partition(chosen), nil
	}
}

// format is what all the records of a batch have in common.
type format struct {
	txn   *Transaction
	codec wire.Codec
	pin   int16 // the Produce version that the caller asked for, or 0
	// targetsCodec says that the target named the codec, and not the config.
	targetsCodec bool
}
