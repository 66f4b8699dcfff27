package interop_test

import (
	"fmt"
	"testing"

	"github.com/IBM/sarama"

	"github.com/troupe-go/troupe"
)

func TestTheSaramaPartitionerPutsKeysWhereSaramaDoes(t *testing.T) {
	theirs := sarama.NewConfig().Producer.Partitioner("orders")
	for i := range 10_000 {
		key, partitions := fmt.Appendf(nil, "\xff%dé and some more", i*7919)[:i%17], int32(1+i%100)
		want, err := theirs.Partition(&sarama.ProducerMessage{Key: sarama.ByteEncoder(key)}, partitions)
		if got := troupe.SaramaPartitioner("orders", troupe.Message{Key: key}, partitions); err != nil || got != want {
			t.Fatalf("%q goes to partition %d of %d; sarama gives %d, %v", key, got, partitions, want, err)
		}
	}
}
