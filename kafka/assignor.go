package kafka

// AssignorGroup is what the leader knows when it assigns.
type AssignorGroup struct {
	// Leader is the id of the member that assigns.
	Leader string
	// Members are in the order of the join response.
	Members []AssignorMember
	// Partitions is the partition count of each topic that exists.
	Partitions map[string]int32
	// Generation is the generation being formed, or zero if it is not known.
	Generation int32
}

// AssignorMember is one member's request to join.
type AssignorMember struct {
	// ID is given by the coordinator. InstanceID is empty unless the member is
	// static, and Rack unless the member reported one.
	ID, InstanceID, Rack string
	// Topics are the subscribed topics, which need not exist.
	Topics []string
	// Owned is what the member claims to hold or, under the sticky assignor, to
	// have held last. Claims can overlap; the higher Generation is then right.
	Owned []TopicPartition
	// Generation is the one in which the member was given Owned, or -1.
	Generation int32
}

// AssignorPlan lists the partitions of each member, by member id.
type AssignorPlan map[string][]TopicPartition
