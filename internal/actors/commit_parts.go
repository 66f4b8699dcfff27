package actors

import (
	"iter"

	"github.com/troupe-go/troupe/kafka"
)

const (
	// maxCommitBytes is half of a broker's default limit on a batch. The coordinator writes
	// a request's offsets as one batch, and answers UNKNOWN_SERVER_ERROR if that is too large.
	maxCommitBytes = 512 << 10
	// offsetRecordBytes bounds an offset's record in that batch, but for its group, topic and metadata.
	offsetRecordBytes = 80
)

// CommitParts divides a group's offsets into as many requests as its coordinator needs.
func CommitParts[O any](group string, offsets map[kafka.TopicPartition]O, metadata func(O) string) iter.Seq[map[string][]int32] {
	return func(yield func(byTopic map[string][]int32) bool) {
		part, size := map[string][]int32{}, 0
		for tp, offset := range offsets {
			record := offsetRecordBytes + len(group) + len(tp.Topic) + len(metadata(offset))
			if size > 0 && size+record > maxCommitBytes {
				if !yield(part) {
					return
				}
				part, size = map[string][]int32{}, 0
			}
			part[tp.Topic], size = append(part[tp.Topic], tp.Partition), size+record
		}
		if size > 0 {
			yield(part)
		}
	}
}
