package testcluster

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The timestamps by which ListOffsets names the two ends of a log.
const (
	logEnd   = -1
	logStart = -2
)

// Ends returns each partition's high watermark.
func (c *Cluster) Ends(topic string) map[int32]int64 {
	c.t.Helper()
	return c.listOffsets(topic, logEnd)
}

func (c *Cluster) listOffsets(topic string, timestamp int64) map[int32]int64 {
	c.t.Helper()
	offsets := map[int32]int64{}
	c.retry("list the offsets of "+topic, func(ctx context.Context, client *kgo.Client) error {
		metadata, err := describe(ctx, client, topic)
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(metadata.Topics[0].ErrorCode); err != nil {
			return err
		}
		req := kmsg.NewPtrListOffsetsRequest()
		req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic}}
		for _, known := range metadata.Topics[0].Partitions {
			partition := kmsg.NewListOffsetsRequestTopicPartition()
			partition.Partition, partition.Timestamp = known.Partition, timestamp
			req.Topics[0].Partitions = append(req.Topics[0].Partitions, partition)
		}
		resp, err := req.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		for _, partition := range resp.Topics[0].Partitions {
			if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
				return err
			}
			offsets[partition.Partition] = partition.Offset
		}
		return nil
	})
	return offsets
}

// Committed returns a group's offsets in a topic. A partition with none is absent.
func (c *Cluster) Committed(group, topic string) map[int32]int64 {
	c.t.Helper()
	offsets := map[int32]int64{}
	c.retry("fetch the offsets of "+group, func(ctx context.Context, client *kgo.Client) error {
		req := kmsg.NewPtrOffsetFetchRequest()
		req.Group = group
		resp, err := req.RequestWith(ctx, client)
		if err != nil || resp.ErrorCode == kerr.GroupIDNotFound.Code {
			return err
		}
		for _, committed := range resp.Topics {
			for _, partition := range committed.Partitions {
				if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
					return err
				}
				if committed.Topic == topic && partition.Offset >= 0 {
					offsets[partition.Partition] = partition.Offset
				}
			}
		}
		return kerr.ErrorForCode(resp.ErrorCode)
	})
	return offsets
}

// Commit sets one offset of a group that has no members.
func (c *Cluster) Commit(group, topic string, partition int32, offset int64, metadata string) {
	c.t.Helper()
	commit := kmsg.NewOffsetCommitRequestTopicPartition()
	commit.Partition, commit.Offset, commit.Metadata = partition, offset, &metadata
	c.retry("commit for "+group, func(ctx context.Context, client *kgo.Client) error {
		req := kmsg.NewPtrOffsetCommitRequest()
		req.Group = group
		req.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{commit}}}
		resp, err := req.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
	})
}
