package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

var (
	errUnlisted = actors.Final(fmt.Errorf("the broker does not list a user's rights, as Kafka does from 2.3: %w", errors.ErrUnsupported))
	errOnlyUse  = actors.Final(fmt.Errorf("the broker shows this right only when it is used: %w", errors.ErrUnsupported))
	errDenied   = actors.Final(errors.New("denied"))
)

// Allowed asks whether the client has a right, and changes nothing. Where Kafka cannot say, the error is errors.ErrUnsupported.
func Allowed(ctx context.Context, c *actors.Cluster, right kafka.Right) (bool, error) {
	operation, err := kmsg.ParseACLOperation(string(right.Operation))
	if err == nil && right.Resource == kafka.TopicResource {
		err = kafka.CheckTopic(right.Name)
	}
	if err == nil {
		err = actors.Retry(ctx, func() error { return tryRight(ctx, c, right, operation) })
	}
	for _, denial := range []error{errDenied, kafka.TopicAuthorizationFailed, kafka.GroupAuthorizationFailed, kafka.TransactionalIDAuthorizationFailed, kafka.ClusterAuthorizationFailed} {
		if errors.Is(err, denial) {
			return false, nil
		}
	}
	if err != nil {
		return false, fmt.Errorf("asking for %v: %w", right, err)
	}
	return true, nil
}

func tryRight(ctx context.Context, c *actors.Cluster, right kafka.Right, operation kmsg.ACLOperation) error {
	switch {
	case right.Resource == kafka.TopicResource && right.Operation == kafka.Create:
		return tryCreate(ctx, c, right.Name)
	case right.Resource == kafka.TopicResource:
		return tryTopic(ctx, c, right.Name, operation)
	case right.Resource == kafka.GroupResource && right.Operation == kafka.DescribeConfigs:
		_, err := GroupConfig(ctx, c, right.Name) // not every server lists this right
		return err
	case right.Resource == kafka.GroupResource && right.Operation == kafka.AlterConfigs:
		return alterGroupConfig(ctx, c.Any(), right.Name, nil) // likewise
	case right.Resource == kafka.GroupResource:
		return tryGroup(ctx, c, right.Name, operation)
	case right.Resource == kafka.TransactionalIDResource:
		// Finding the coordinator takes Describe, which Write implies. To try Write would fence the id's producer.
		_, err := actors.Versions(ctx, c.TransactionCoordinator(right.Name).On(nil))
		if err == nil && right.Operation != kafka.Describe {
			return errOnlyUse
		}
		return err
	case right.Resource == kafka.ClusterResource && right.Operation == kafka.IdempotentWrite:
		_, err := actors.Ask[*kmsg.InitProducerIDResponse](ctx, c.Any(), kmsg.NewPtrInitProducerIDRequest())
		return err
	}
	return errOnlyUse
}

// listed looks an operation up in the bit set of a response (KIP-430).
func listed(operations int32, operation kmsg.ACLOperation) error {
	switch {
	case operation == kmsg.ACLOperationDescribe:
		return nil // the response itself took that
	case operations == math.MinInt32:
		return errUnlisted
	case operations&(1<<operation) == 0:
		return errDenied
	}
	return nil
}

func tryTopic(ctx context.Context, c *actors.Cluster, topic string, operation kmsg.ACLOperation) error {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics, req.IncludeTopicAuthorizedOperations = []kmsg.MetadataRequestTopic{{Topic: &topic}}, true
	resp, err := actors.Ask[*kmsg.MetadataResponse](ctx, c.Any(), req)
	if err != nil || len(resp.Topics) == 0 {
		return cmp.Or(err, actors.ErrUnanswered)
	}
	if err := wire.ErrorFor(resp.Topics[0].ErrorCode); err != nil && !errors.Is(err, kafka.UnknownTopicOrPartition) {
		return err
	}
	return listed(resp.Topics[0].AuthorizedOperations, operation)
}

func tryGroup(ctx context.Context, c *actors.Cluster, group string, operation kmsg.ACLOperation) error {
	req := kmsg.NewPtrDescribeGroupsRequest()
	req.Groups, req.IncludeAuthorizedOperations = []string{group}, true
	resp, err := actors.Ask[*kmsg.DescribeGroupsResponse](ctx, c.GroupCoordinator(group).On(nil), req)
	if err != nil || len(resp.Groups) == 0 {
		return cmp.Or(err, actors.ErrUnanswered)
	}
	return cmp.Or(wire.ErrorFor(resp.Groups[0].ErrorCode), listed(resp.Groups[0].AuthorizedOperations, operation))
}

// tryCreate has the controller validate a topic. That also counts Create on the cluster, which a topic's own list leaves out.
func tryCreate(ctx context.Context, c *actors.Cluster, topic string) error {
	controller, err := findController(ctx, c)
	if err != nil {
		return err
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics, req.ValidateOnly = []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: 1, ReplicationFactor: 1}}, true
	resp, err := actors.Ask[*kmsg.CreateTopicsResponse](ctx, c.At(controller.Addr, nil), req)
	if err != nil || len(resp.Topics) == 0 {
		return cmp.Or(err, actors.ErrUnanswered)
	}
	switch code := kafka.Code(resp.Topics[0].ErrorCode); code {
	case kafka.TopicAlreadyExists, kafka.InvalidTopicException, kafka.PolicyViolation, kafka.InvalidReplicationFactor:
		return nil // Kafka checks the right before these
	default:
		return wire.ErrorFor(int16(code))
	}
}
