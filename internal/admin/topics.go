package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// propagationTimeout is how long a change is given to reach every broker. One that lags further is not waited for.
const propagationTimeout = 5 * time.Second

// CreateTopic creates a topic, and waits for the brokers to know of it.
func CreateTopic(ctx context.Context, c *actors.Cluster, spec kafka.TopicSpec) error {
	topic := kmsg.CreateTopicsRequestTopic{Topic: spec.Name, NumPartitions: cmp.Or(spec.Partitions, -1), ReplicationFactor: cmp.Or(spec.Replicas, -1)}
	for name, value := range spec.Configs {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	return change(ctx, c, "creating", spec.Name, max(spec.Partitions, 1), func(controller actors.Destination, millis int32) error {
		req := kmsg.NewPtrCreateTopicsRequest()
		req.Topics, req.TimeoutMillis = []kmsg.CreateTopicsRequestTopic{topic}, millis
		resp, err := actors.Ask[*kmsg.CreateTopicsResponse](ctx, controller, req)
		if err != nil || len(resp.Topics) == 0 {
			return cmp.Or(err, actors.ErrUnanswered)
		}
		return errorWithMessage(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
	})
}

// GrowTopic raises a topic's partition count to total, and waits for the brokers to know of it.
func GrowTopic(ctx context.Context, c *actors.Cluster, topic string, total int32) error {
	return change(ctx, c, "growing", topic, max(total, 1), func(controller actors.Destination, millis int32) error {
		req := kmsg.NewPtrCreatePartitionsRequest()
		req.Topics, req.TimeoutMillis = []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: total}}, millis
		resp, err := actors.Ask[*kmsg.CreatePartitionsResponse](ctx, controller, req)
		if err != nil || len(resp.Topics) == 0 {
			return cmp.Or(err, actors.ErrUnanswered)
		}
		return errorWithMessage(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
	})
}

// DeleteTopic deletes a topic, and waits for the brokers to know of it.
func DeleteTopic(ctx context.Context, c *actors.Cluster, topic string) error {
	return change(ctx, c, "deleting", topic, 0, func(controller actors.Destination, millis int32) error {
		req := kmsg.NewPtrDeleteTopicsRequest()
		req.TopicNames, req.TimeoutMillis = []string{topic}, millis
		resp, err := actors.Ask[*kmsg.DeleteTopicsResponse](ctx, controller, req)
		if err != nil || len(resp.Topics) == 0 {
			return cmp.Or(err, actors.ErrUnanswered)
		}
		return errorWithMessage(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
	})
}

func errorWithMessage(code int16, message *string) error {
	err := wire.ErrorFor(code)
	if err != nil && message != nil && *message != "" {
		return fmt.Errorf("%w: %.300q", err, *message)
	}
	return err
}

// change has the controller act on a topic, which then has at least that many partitions, or with 0 is gone.
func change(ctx context.Context, c *actors.Cluster, doing, topic string, partitions int32, ask func(controller actors.Destination, millis int32) error) error {
	if err := kafka.CheckTopic(topic); err != nil {
		return err
	}
	// The controller may take its time, which must not hold up other requests.
	sockets, closeSockets := context.WithCancel(ctx)
	defer closeSockets()
	lane := actors.NewLane(sockets)
	var tries attempts
	err := actors.Retry(ctx, func() error {
		controller, err := findController(ctx, c)
		if err != nil {
			return err
		}
		millis := int64(math.MaxInt32)
		if deadline, ok := ctx.Deadline(); ok {
			millis = min(millis, max(1, time.Until(deadline).Milliseconds()))
		}
		err = ask(c.At(controller.Addr, lane), int32(millis))
		if errors.Is(err, kafka.UnknownTopicOrPartition) {
			return actors.Final(err) // the controller knows best
		}
		return tries.record(err)
	})
	var gone error
	if partitions == 0 {
		gone = kafka.UnknownTopicOrPartition
	}
	err = tries.outcome(err, gone)
	if err != nil {
		return fmt.Errorf("%s topic %q: %w", doing, topic, err)
	}
	awaitPropagation(ctx, c, topic, int(partitions))
	return nil
}

func findController(ctx context.Context, c *actors.Cluster) (kafka.Broker, error) {
	view, err := c.Refresh(ctx)
	if err != nil {
		return kafka.Broker{}, err
	}
	controller, known := view.Brokers[view.Controller]
	if !known {
		return controller, kafka.NotController
	}
	return controller, nil
}

func awaitPropagation(ctx context.Context, c *actors.Cluster, topic string, partitions int) {
	ctx, cancel := context.WithTimeout(ctx, propagationTimeout)
	defer cancel()
	leaderless := func(p kmsg.MetadataResponseTopicPartition) bool { return p.Leader < 0 }
	var brokers sync.WaitGroup
	for _, broker := range c.View().Brokers {
		brokers.Go(func() {
			for attempt := 1; ; attempt++ {
				req := kmsg.NewPtrMetadataRequest()
				req.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
				resp, err := actors.Ask[*kmsg.MetadataResponse](ctx, c.At(broker.Addr, nil), req)
				if err != nil || len(resp.Topics) == 0 {
					return
				}
				known := resp.Topics[0].Partitions
				arrived := len(known) >= partitions && (len(known) == 0) == (partitions == 0) && !slices.ContainsFunc(known, leaderless)
				if arrived || actors.RetryBackoff.Wait(ctx, attempt) != nil {
					return
				}
			}
		})
	}
	brokers.Wait()
}
