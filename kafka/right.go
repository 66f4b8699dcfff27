package kafka

import "fmt"

// Right is what one ACL allows: an operation on a resource.
type Right struct {
	Operation Operation
	Resource  ResourceType
	// Name is empty for the cluster.
	Name string
}

func (r Right) String() string {
	if r.Resource == ClusterResource {
		return fmt.Sprintf("%s on the cluster", r.Operation)
	}
	return fmt.Sprintf("%s on %s %s", r.Operation, r.Resource, r.Name)
}

// Operation is one of Kafka's ACL operations, by the name that kafka-acls takes.
type Operation string

// The operations that Troupe's features need.
const (
	Read            Operation = "Read"
	Write           Operation = "Write"
	Create          Operation = "Create"
	Delete          Operation = "Delete"
	Alter           Operation = "Alter"
	Describe        Operation = "Describe"
	DescribeConfigs Operation = "DescribeConfigs"
	AlterConfigs    Operation = "AlterConfigs"
	IdempotentWrite Operation = "IdempotentWrite"
)

// ResourceType is a kind of thing that ACLs are set on.
type ResourceType string

// The resource types.
const (
	TopicResource           ResourceType = "topic"
	GroupResource           ResourceType = "group"
	TransactionalIDResource ResourceType = "transactional id"
	ClusterResource         ResourceType = "cluster"
)
