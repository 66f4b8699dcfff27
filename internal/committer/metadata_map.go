package committer

import (
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/offsetmap"
	"github.com/troupe-go/troupe/kafka"
)

const (
	mapKey = "done="
	// mapOverhead is the characters that the field takes beside the map: a space, the key, a digest and a colon.
	mapOverhead = 1 + len(mapKey) + 2*len(Digest{}) + 1
	// defaultMetadataLimit is the default of a broker's offset.metadata.max.bytes.
	defaultMetadataLimit = 4096
	// leastMapChars is the smallest map that is worth having. Less would hold other keys back more than having none does.
	leastMapChars = 64
)

// longestStamp is the length of a Stamp's text, at most, in a commit that may have a map.
var longestStamp = len(Stamp{Original: 1<<31 - 1, TopicID: kafka.TopicID{1}, Home: Digest{1}, Survey: Survey{Digest{1}, Digest{1}}, Parked: true}.String())

// Place is one offset of one log. A map counts only at the place that it was written for.
type Place struct {
	ClusterID string
	kafka.TopicPartition
	TopicID kafka.TopicID
	Offset  int64
}

// seal binds the text of a map to the place.
func (p Place) seal(text string) string {
	digest := DigestOf(p.ClusterID, p.Topic, hex.EncodeToString(p.TopicID[:]), strconv.Itoa(int(p.Partition)), strconv.FormatInt(p.Offset, 10), text)
	return hex.EncodeToString(digest[:])
}

// mapField returns what follows the stamp: as much of a map, which may be nil, as fits in so many characters.
func (p Place) mapField(m *offsetmap.Map, chars int) string {
	if m == nil {
		return ""
	}
	text, ranges := m.Encode(p.Offset, chars)
	if ranges == 0 {
		return ""
	}
	return " " + mapKey + p.seal(text) + ":" + text
}

// ParseMap returns the map in a commit's metadata, or nil unless there is one that was written for this place.
func (p Place) ParseMap(metadata string) *offsetmap.Map {
	_, field, _ := strings.Cut(metadata, " "+mapKey)
	field, _, _ = strings.Cut(field, " ")
	seal, text, found := strings.Cut(field, ":")
	if !found || seal != p.seal(text) {
		return nil
	}
	return offsetmap.Decode(text, p.Offset)
}

// WithoutMap returns a commit's metadata with no finished offsets.
func WithoutMap(metadata string) string {
	if _, ours := ParseStamp(metadata); !ours {
		return metadata
	}
	fields := slices.DeleteFunc(strings.Split(metadata, " "), func(field string) bool { return strings.HasPrefix(field, mapKey) })
	return strings.Join(fields, " ")
}

// MapChars returns the room for a map in the commits of the topic with this id. It is zero where commits have none:
// under exactly-once, which a map that does not count would break; in the application's store; and in a topic with no
// id, which could not be told from one that replaced it.
func (l *Ledger) MapChars(id kafka.TopicID) int {
	if _, isApps := l.cfg.Store.(AppStore); isApps || l.cfg.Exact() || id == (kafka.TopicID{}) || actors.IsLocalID(id) {
		return 0
	}
	if chars := int(l.metadataLimit.Load()) - len(l.cfg.MetadataPrefix) - longestStamp - mapOverhead; chars >= leastMapChars {
		return chars
	}
	return 0
}

// shorten lowers the limit on metadata, after a broker has refused so many characters. No request says what it would take.
func (l *Ledger) shorten(refused int) {
	l.metadataLimit.Store(min(l.metadataLimit.Load(), int64(refused*3/4)))
}
