package state

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/offsetmap"
	"github.com/troupe-go/troupe/kafka"
)

// Checkpoint is the last record of each transaction in a partition of the state topic. It says which records the state
// is the result of.
type Checkpoint struct {
	// Log is the state topic that the checkpoint was written to.
	Log Log `json:"log"`
	// Positions has the topic that the group subscribes to first.
	Positions []Position `json:"positions"`
	// Placements is the partitioners that all keys so far agree with.
	Placements Placements `json:"placements"`
	// Owners lists the partition's latest ownerships, the newest first.
	Owners []Owner `json:"owners"`
}

// Log names a topic in a way that a copy of it, or one that replaces it, does not share.
type Log struct {
	Cluster string  `json:"cluster"`
	Topic   TopicID `json:"topic_id"`
}

// LogOf returns the Log of a topic.
func LogOf(cluster *kafka.ClusterMetadata, topic string) Log {
	return Log{cluster.ClusterID, storedID(cluster.Topics[topic].ID)}
}

// Differs reports whether the two are proven to be different topics.
func (l Log) Differs(other Log) bool {
	return l.Cluster != other.Cluster || l.Topic.Differs(other.Topic)
}

// TopicID is zero where brokers have none.
type TopicID kafka.TopicID

// storedID drops an id that only this process knows.
func storedID(id kafka.TopicID) TopicID {
	if actors.IsLocalID(id) {
		return TopicID{}
	}
	return TopicID(id)
}

// Differs reports whether the two ids prove that their topics differ.
func (id TopicID) Differs(other TopicID) bool {
	return actors.DifferentTopics(kafka.TopicID(id), kafka.TopicID(other))
}

// MarshalText implements encoding.TextMarshaler.
func (id TopicID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, id[:]), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *TopicID) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(id)) {
		return errMalformed
	}
	_, err := hex.Decode(id[:], text)
	return err
}

// Position is how much of one input the state includes.
type Position struct {
	Topic   string  `json:"topic"`
	TopicID TopicID `json:"topic_id"`
	// Offset and LeaderEpoch are what the same transaction committed for the group.
	Offset      int64 `json:"offset"`
	LeaderEpoch int32 `json:"leader_epoch"`
	// Ahead has the offsets past that which are finished too: from Offset on, a count of unfinished ones, a count of
	// finished ones, and so on in turn. No record that was read had a leader epoch above AheadEpoch.
	Ahead      []int64 `json:"ahead,omitempty"`
	AheadEpoch int32   `json:"ahead_epoch"`
}

func (p *Position) setAhead(ranges []offsetmap.Range) {
	p.Ahead = make([]int64, 0, 2*len(ranges))
	at := p.Offset
	for _, r := range ranges {
		p.Ahead, at = append(p.Ahead, r.From-at, r.To-r.From), r.To
	}
}

func (p *Position) ahead() (ranges []offsetmap.Range) {
	at := p.Offset
	for pair := range slices.Chunk(p.Ahead, 2) {
		ranges = offsetmap.Append(ranges, offsetmap.Range{From: at + pair[0], To: at + pair[0] + pair[1]})
		at += pair[0] + pair[1]
	}
	return ranges
}

// CountAhead returns how many offsets past its own the position includes.
func (p *Position) CountAhead() (n int64) {
	for _, r := range p.ahead() {
		n += r.To - r.From
	}
	return n
}

func (p Position) malformed() bool {
	const most = 1 << 40 // so that no sum overflows
	return p.Offset < 0 || len(p.Ahead)%2 != 0 || slices.ContainsFunc(p.Ahead, func(n int64) bool { return n < 0 || n > most })
}

// Owner is one ownership of the partition, as of so many checkpoints of its own.
type Owner struct {
	ID          uint32 `json:"id"`
	Checkpoints int64  `json:"checkpoints"`
}

// ownersKept is how many changes of owner a store may miss, and still only catch up.
const ownersKept = 8

// follows reports whether the checkpoint is that of o, or descends from it. One of a log that was rolled back does not.
func (c *Checkpoint) follows(o Owner) bool {
	return slices.ContainsFunc(c.Owners, func(known Owner) bool { return known.ID == o.ID && known.Checkpoints >= o.Checkpoints })
}

// Message returns the checkpoint's record.
func (c *Checkpoint) Message() kafka.Message {
	text, _ := json.Marshal(c) // it has nothing that could fail
	return kafka.Message{Key: []byte(checkpointKey), Value: append([]byte{version}, text...)}
}

// CheckpointOf returns the checkpoint that a record of the state topic is, or nil if it is none.
func CheckpointOf(r *kafka.Record) (*Checkpoint, error) {
	if !IsCheckpoint(r) {
		return nil, nil
	}
	return decodeCheckpoint(r.Value)
}

// IsCheckpoint reports whether a record of the state topic is one.
func IsCheckpoint(r *kafka.Record) bool { return string(r.Key) == checkpointKey }

func decodeCheckpoint(value []byte) (*Checkpoint, error) {
	text, err := cutVersion(value)
	if err != nil {
		return nil, err
	}
	c := new(Checkpoint)
	if err := json.Unmarshal(text, c); err != nil {
		return nil, fmt.Errorf("the checkpoint: %w", err)
	}
	if len(c.Positions) == 0 || len(c.Owners) == 0 || slices.ContainsFunc(c.Positions, Position.malformed) {
		return nil, errMalformed
	}
	return c, nil
}
