package testcluster

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// SetGroupConfig sets one of a group's configs. The group need not exist.
func (c *Cluster) SetGroupConfig(group, name, value string) {
	c.t.Helper()
	req := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: name, Value: &value}},
	}}}
	c.retry("set "+name, func(ctx context.Context, client *kgo.Client) error {
		resp, err := req.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.Resources[0].ErrorCode)
	})
}

// ShareGroupIsDone reports whether the brokers say that a share group has no lag in a topic's first partitions.
// Brokers that cannot answer have not said so.
func (c *Cluster) ShareGroupIsDone(group, topic string, partitions int) bool {
	c.t.Helper()
	asked := kmsg.DescribeShareGroupOffsetsRequestGroupTopic{Topic: topic}
	for partition := range partitions {
		asked.Partitions = append(asked.Partitions, int32(partition))
	}
	req := &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{
		GroupID: group, Topics: []kmsg.DescribeShareGroupOffsetsRequestGroupTopic{asked},
	}}}
	client := c.connect()
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return false
	}
	for _, g := range resp.Groups {
		for _, t := range g.Topics {
			for _, p := range t.Partitions {
				if p.ErrorCode == 0 && p.StartOffset >= 0 && p.Lag == 0 {
					partitions--
				}
			}
		}
	}
	return partitions == 0
}
