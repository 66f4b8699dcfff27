package parking

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"

	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// ID names a parked key to an operator, by where its oldest record was read from. It reveals nothing of the key.
type ID struct {
	kafka.TopicPartition
	Offset int64
}

// IDOf returns a key's id.
func IDOf(k telemetry.ParkedKey) ID { return ID{k.TopicPartition, k.Offset} }

func (id ID) String() string { return fmt.Sprintf("%s/%d/%d", id.Topic, id.Partition, id.Offset) }

// Compare orders ids by topic, partition and offset.
func (id ID) Compare(other ID) int {
	return cmp.Or(id.TopicPartition.Compare(other.TopicPartition), cmp.Compare(id.Offset, other.Offset))
}

// The offset is -1 while a key that drains has its next record read back.
var idForm = regexp.MustCompile(`^([\w.-]+)/(\d+)/(\d+|-1)$`)

// ParseID reads what String writes.
func ParseID(text string) (ID, error) {
	if parts := idForm.FindStringSubmatch(text); parts != nil {
		partition, partitionErr := strconv.ParseInt(parts[2], 10, 32)
		offset, offsetErr := strconv.ParseInt(parts[3], 10, 64)
		if partitionErr == nil && offsetErr == nil {
			return ID{kafka.TopicPartition{Topic: parts[1], Partition: int32(partition)}, offset}, nil
		}
	}
	return ID{}, fmt.Errorf("%.300q is not a parked key's id; write TOPIC/PARTITION/OFFSET, such as orders/3/1234", text)
}
