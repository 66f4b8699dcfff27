package committer

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"strconv"
	"strings"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/kafka"
)

// Stamp is what Troupe keeps in a commit's metadata. docs/formats.md specifies the text.
type Stamp struct {
	// Original is how many partitions the topic had when the group first read
	// it. Those numbered from there on were added later, and start at their beginning.
	Original int32
	// TopicID is the topic that the offset was committed in, or zero. A local id is not stored.
	TopicID kafka.TopicID
	// Home stands for that topic's cluster and name. It is zero in commits of the first release.
	Home Digest
	Survey
	// Parked says that the topic had a parked topic. A member that may not see that cannot otherwise tell.
	Parked bool
	State  StateStamp
}

// StateStamp is zero unless the commit was made with a keyed actor's state.
type StateStamp struct {
	// Placements has a bit for each partitioner that the actor's keys agree with.
	Placements uint32
	// Address is where the member can be reached, or empty.
	Address string
}

// Survey is which topics a subscription had when the group first ran with it. It is zero if start_at passes no records.
type Survey struct{ Subscription, Topics Digest }

// Digest is a short hash. Zero means that there is none.
type Digest [8]byte

// DigestOf hashes a list of texts.
func DigestOf(texts ...string) Digest {
	sum := sha256.Sum256([]byte(strings.Join(texts, "\x00")))
	return Digest(sum[:len(Digest{})])
}

// For returns the stamp as it applies to the topic with this id. If that topic
// has replaced the stamp's own, all of its partitions are new.
func (s Stamp) For(id kafka.TopicID) Stamp {
	if actors.DifferentTopics(s.TopicID, id) {
		s.Original = 0
	}
	s.TopicID = id
	return s
}

// In returns the stamp for a commit to this cluster and topic.
func (s Stamp) In(cluster, topic string) Stamp {
	s.Home = DigestOf(cluster, topic)
	return s
}

// Provenance is the log that a stored offset belongs to.
type Provenance int

const (
	// ThisLog means that nothing speaks against the offset.
	ThisLog Provenance = iota
	// Mirrored means that the commit was made in another cluster or topic. A mirror has translated its offset.
	Mirrored
	// DeletedLog means that the offset belongs to an earlier topic of the same name.
	DeletedLog
	// MirroredOrDeleted means that the commit names another topic id, and no home.
	MirroredOrDeleted
)

// Provenance judges a stamp that Kafka holds for a topic.
func (s Stamp) Provenance(cluster *kafka.ClusterMetadata, topic string) Provenance {
	switch {
	case !actors.DifferentTopics(s.TopicID, cluster.Topics[topic].ID):
		return ThisLog
	case s.Home == Digest{}:
		return MirroredOrDeleted
	case s.Home == DigestOf(cluster.ClusterID, topic):
		return DeletedLog
	}
	return Mirrored
}

// Usable reports whether a consumer goes on from the offset.
func (p Provenance) Usable() bool { return p == ThisLog || p == Mirrored }

const stampName = "troupe/1"

func (s Stamp) String() string {
	text := append(make([]byte, 0, 128), stampName+" n="...)
	text = strconv.AppendInt(text, int64(s.Original), 10)
	field := func(key string, value []byte) { text = hex.AppendEncode(append(text, key...), value) }
	if s.TopicID != (kafka.TopicID{}) && !actors.IsLocalID(s.TopicID) {
		field(" id=", s.TopicID[:])
		if s.Home != (Digest{}) {
			field(" home=", s.Home[:])
		}
	}
	if s.Survey != (Survey{}) {
		field(" sub=", s.Subscription[:])
		field(" topics=", s.Topics[:])
	}
	if s.Parked {
		text = append(text, " parked=1"...)
	}
	if s.State.Placements != 0 {
		text = strconv.AppendUint(append(text, " state="...), uint64(s.State.Placements), 10)
	}
	if s.State.Address != "" {
		text = append(append(text, " at="...), url.PathEscape(s.State.Address)...)
	}
	return string(text)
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
			parseHex(s.TopicID[:], value)
		case "home":
			parseHex(s.Home[:], value)
		case "sub":
			parseHex(s.Subscription[:], value)
		case "topics":
			parseHex(s.Topics[:], value)
		case "parked":
			s.Parked = value == "1"
		case "state":
			n, _ := strconv.ParseUint(value, 10, 32)
			s.State.Placements = uint32(n)
		case "at":
			s.State.Address, _ = url.PathUnescape(value)
		}
	}
	if s.TopicID == (kafka.TopicID{}) || actors.IsLocalID(s.TopicID) {
		s.TopicID, s.Home = kafka.TopicID{}, Digest{}
	}
	return s, ours && counted
}

// parseHex leaves dst as it is unless the text fills it exactly.
func parseHex(dst []byte, text string) {
	if b, err := hex.DecodeString(text); err == nil && len(b) == len(dst) {
		copy(dst, b)
	}
}
