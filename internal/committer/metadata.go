package committer

import (
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/troupe-go/troupe/kafka"
)

// Stamp is what Troupe keeps in a commit's metadata. docs/formats.md specifies the text.
type Stamp struct {
	// Original is how many partitions the topic had when the group first read
	// it. Those numbered from there on were added later, and start at their beginning.
	Original int32
	// TopicID is the topic that the offset belongs to, or zero.
	TopicID kafka.TopicID
}

// For returns the stamp as it applies to the topic with this id. If that topic
// has replaced the stamp's own, all of its partitions are new.
func (s Stamp) For(id kafka.TopicID) Stamp {
	if none := (kafka.TopicID{}); s.TopicID != none && id != none && s.TopicID != id {
		s.Original = 0
	}
	s.TopicID = id
	return s
}

const stampName = "troupe/1"

func (s Stamp) String() string {
	text := stampName + " n=" + strconv.Itoa(int(s.Original))
	if s.TopicID != (kafka.TopicID{}) {
		text += " id=" + hex.EncodeToString(s.TopicID[:])
	}
	return text
}

// ParseStamp reads commit metadata, and reports false if it is another client's.
func ParseStamp(metadata string) (Stamp, bool) {
	_, fields, ours := strings.Cut(metadata, stampName+" ")
	var s Stamp
	counted := false
	for field := range strings.FieldsSeq(fields) {
		switch key, value, _ := strings.Cut(field, "="); key {
		case "n":
			n, err := strconv.ParseUint(value, 10, 31)
			s.Original, counted = int32(n), err == nil
		case "id":
			if id, err := hex.DecodeString(value); err == nil && len(id) == len(s.TopicID) {
				s.TopicID = kafka.TopicID(id)
			}
		}
	}
	return s, ours && counted
}
