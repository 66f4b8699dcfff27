package testcluster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Topic creates a topic with a name of its own, and returns the name. Each config is "key=value".
func (c *Cluster) Topic(partitions int, configs ...string) string {
	c.t.Helper()
	name := c.Name("topic")
	c.CreateTopic(name, partitions, configs...)
	return name
}

// CreateTopic creates a topic and waits for its leaders. Each config is "key=value".
func (c *Cluster) CreateTopic(name string, partitions int, configs ...string) {
	c.t.Helper()
	topic := kmsg.NewCreateTopicsRequestTopic()
	topic.Topic, topic.NumPartitions, topic.ReplicationFactor = name, int32(partitions), -1
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	c.retry("create topic "+name, func(ctx context.Context, client *kgo.Client) error {
		req := kmsg.NewPtrCreateTopicsRequest()
		req.Topics = append(req.Topics, topic)
		resp, err := req.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		if resp.Topics[0].ErrorCode == kerr.TopicAlreadyExists.Code {
			if known, err := describe(ctx, client, name); err != nil || len(known.Topics[0].Partitions) == 0 {
				return errors.New("ZooKeeper still holds a deleted topic of that name")
			}
		}
		return kerr.ErrorForCode(resp.Topics[0].ErrorCode)
	})
	if c.shared {
		c.t.Cleanup(func() { c.requestDeletion(name) })
	}
	c.awaitPartitions(name, partitions)
}

// DeleteTopic deletes a topic, if it exists, and waits until no broker knows it.
func (c *Cluster) DeleteTopic(name string) {
	c.t.Helper()
	c.requestDeletion(name)
	c.awaitPartitions(name, 0)
}

func (c *Cluster) requestDeletion(name string) {
	c.t.Helper()
	c.retry("delete topic "+name, func(ctx context.Context, client *kgo.Client) error {
		req := kmsg.NewPtrDeleteTopicsRequest()
		req.TopicNames, req.Topics = []string{name}, []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}
		resp, err := req.RequestWith(ctx, client)
		if err != nil || resp.Topics[0].ErrorCode == kerr.UnknownTopicOrPartition.Code {
			return err
		}
		return kerr.ErrorForCode(resp.Topics[0].ErrorCode)
	})
}

// AddPartitions grows a topic to total partitions, and waits for their leaders.
func (c *Cluster) AddPartitions(topic string, total int) {
	c.t.Helper()
	c.retry("add partitions to "+topic, func(ctx context.Context, client *kgo.Client) error {
		req := kmsg.NewPtrCreatePartitionsRequest()
		req.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: int32(total)}}
		resp, err := req.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.Topics[0].ErrorCode)
	})
	c.awaitPartitions(topic, total)
}

// awaitPartitions waits until every broker reports want partitions, and their leaders answer.
func (c *Cluster) awaitPartitions(topic string, want int) {
	c.t.Helper()
	c.retry("wait for topic "+topic, func(ctx context.Context, client *kgo.Client) error {
		cluster, err := describe(ctx, client, topic)
		if err != nil {
			return err
		}
		for _, broker := range cluster.Brokers {
			view, err := describe(ctx, client.Broker(int(broker.NodeID)), topic)
			if err != nil {
				return err
			}
			if got := len(view.Topics[0].Partitions); got != want {
				return fmt.Errorf("broker %d knows %d partitions, not %d", broker.NodeID, got, want)
			}
			for _, partition := range view.Topics[0].Partitions {
				if partition.Leader < 0 {
					return errors.New("a partition has no leader")
				}
			}
		}
		return nil
	})
	if want > 0 {
		c.Ends(topic)
	}
}

func describe(ctx context.Context, broker kmsg.Requestor, topic string) (*kmsg.MetadataResponse, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics, req.AllowAutoTopicCreation = []kmsg.MetadataRequestTopic{{Topic: &topic}}, false
	return req.RequestWith(ctx, broker)
}
