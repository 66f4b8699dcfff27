package troupe

import (
	"math/rand/v2"

	"github.com/troupe-go/troupe/internal/producer"
)

// Partitioner chooses among a topic's partitions, from 0. A negative number leaves
// the choice to the default: Java's hash of the key, and without a key one partition
// per batch. It is called from many goroutines, and must neither send nor keep the message's bytes.
type Partitioner func(topic string, m Message, partitions int32) int32

// PartitionFor returns the partition to which a key is sent by default, as Java's producer and franz-go
// send it. It is -1 for a nil key, which may go anywhere, and if there are no partitions.
func PartitionFor(key []byte, partitions int32) int32 {
	return byHash(producer.Murmur2, key, partitions)
}

// JavaPartitioner is the default [Partitioner]: [PartitionFor] the message's key.
func JavaPartitioner(_ string, m Message, partitions int32) int32 {
	return PartitionFor(m.Key, partitions)
}

// LibrdkafkaPartitioner is a [Partitioner] that places keys by CRC-32, as librdkafka's default,
// consistent_random, does. So do kcat, and Confluent's clients for Go, Python and .NET. An empty key goes anywhere.
func LibrdkafkaPartitioner(_ string, m Message, partitions int32) int32 {
	if m.Key != nil && len(m.Key) == 0 && partitions > 0 {
		return rand.Int32N(partitions) // the default would hash it
	}
	return byHash(producer.CRC32, m.Key, partitions)
}

// SaramaPartitioner is a [Partitioner] that places keys by FNV-1a, as sarama's default, NewHashPartitioner, does.
func SaramaPartitioner(_ string, m Message, partitions int32) int32 {
	return byHash(producer.FNV1a, m.Key, partitions)
}

func byHash(place func([]byte, int32) int32, key []byte, partitions int32) int32 {
	if key == nil || partitions < 1 {
		return -1
	}
	return place(key, partitions)
}
