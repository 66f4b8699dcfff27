package kafka

// GroupSummary is one entry in the list of groups.
type GroupSummary struct {
	Name string
	// State is Kafka's word for it, such as Stable or Empty. Before Kafka 2.6 a list has none.
	State string
	// Type is "consumer" for consumers, "share" for a share group, and empty for a group that only keeps offsets.
	Type string
}

// GroupDescription is a group and its members.
type GroupDescription struct {
	GroupSummary
	// Protocol is classic, consumer (KIP-848) or share (KIP-932).
	Protocol string
	Assignor string
	Members  []GroupMember
}

// GroupMember is one member of a group.
type GroupMember struct {
	ID, InstanceID string
	ClientID, Host string
	Partitions     []TopicPartition
}

// PartitionLag is how far a group is from the end of one partition.
type PartitionLag struct {
	TopicPartition
	// Committed is -1 if the group has no offset, or only one from before the topic was deleted and created again.
	Committed, End int64
	// Lag counts the offsets that are still in the log, from Committed or else from its start. Of a share group it counts only the unfinished ones.
	Lag int64
}

// Offset is what a group stores for one partition.
type Offset struct {
	Position
	Metadata string
}

// GroupOffsets is a group's progress, to be committed with a transaction.
type GroupOffsets struct {
	Group string
	// With a MemberID, the group refuses the offsets unless that member is still
	// in it at this Generation. That needs Kafka 2.5.
	MemberID, InstanceID string
	Generation           int32
	Offsets              map[TopicPartition]Offset
}

// StoredOffset is one partition's place, as an OffsetStore keeps it.
type StoredOffset struct {
	// Next is the next offset to read.
	Next int64
	// Metadata is Troupe's own short text. A store that keeps it lets Troupe
	// recognise partitions added, and topics recreated, while it was down.
	Metadata string
	// Rewind is set, in Save, when Next comes from a seek or a reset.
	Rewind bool
}

// GroupSetting is one config of a group.
type GroupSetting struct {
	Value string
	// Set says that the value is the group's own, and not a default.
	Set bool
}
