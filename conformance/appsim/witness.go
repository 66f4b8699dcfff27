//go:build unix

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/conformance/history"
)

// witness sees the cluster past the proxies, through franz-go, whichever client is under test.
type witness struct {
	*kadm.Client
	client *kgo.Client
	access access
}

func newWitness(a access) (*witness, error) {
	client, err := connectFranz(a)
	return &witness{kadm.NewClient(client), client, a}, err
}

// metadata is never from a cache. With no topics, it has them all.
func (w *witness) metadata(ctx context.Context, topics ...string) (*kmsg.MetadataResponse, error) {
	req := kmsg.NewPtrMetadataRequest()
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	return req.RequestWith(ctx, w.client)
}

func (w *witness) serves(ctx context.Context, api kmsg.Key) (bool, error) {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "appsim", "0"
	resp, err := req.RequestWith(ctx, w.client)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(resp.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool { return k.ApiKey == api.Int16() }), nil
}

func (w *witness) leader(ctx context.Context, topic string, partition int32) (int32, error) {
	topics, err := w.ListTopics(ctx, topic)
	return topics[topic].Partitions[partition].Leader, err
}

func (w *witness) inSync(ctx context.Context) error {
	cluster, err := w.metadata(ctx)
	if err != nil {
		return err
	}
	for _, topic := range cluster.Topics {
		for _, p := range topic.Partitions {
			if len(p.ISR) < len(p.Replicas) {
				return fmt.Errorf("%s-%d has %d replicas in sync", *topic.Topic, p.Partition, len(p.ISR))
			}
		}
	}
	return nil
}

func (w *witness) electPreferred(ctx context.Context) error {
	_, err := w.ElectLeaders(ctx, kadm.ElectPreferredReplica, nil)
	return err
}

// watchCommits notes a group's offsets as the coordinator has them, until ctx ends.
func (w *witness) watchCommits(ctx context.Context, g *group, topic string) {
	for pause(ctx, commitInterval) {
		since := time.Now().UnixNano()
		offsets, _ := w.FetchOffsets(ctx, g.id) // a commit may go unseen
		for partition, o := range offsets[topic] {
			if o.Err == nil && o.At >= 0 && g.committed[partition].Swap(o.At) != o.At {
				g.journal.write(history.Event{Kind: history.Committed, Topic: topic, Partition: partition, Offset: o.At, Since: since})
			}
		}
	}
}

// read visits every committed record of a topic.
func (w *witness) read(ctx context.Context, topic string, visit func(*kgo.Record)) error {
	ends := map[int32]int64{}
	if err := persist(ctx, "finding the end of "+topic, func() error {
		listed, err := w.ListEndOffsets(ctx, topic)
		listed.Each(func(o kadm.ListedOffset) {
			if o.Offset > 0 {
				ends[o.Partition] = o.Offset
			}
		})
		return cmp.Or(err, listed.Error())
	}); err != nil {
		return err
	}
	// Markers are kept, since one is often the last thing in a partition.
	reader, err := connectFranz(w.access, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err != nil {
		return err
	}
	defer reader.Close()
	for len(ends) > 0 {
		polling, cancel := context.WithTimeout(ctx, patience)
		fetches := reader.PollFetches(polling)
		cancel()
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("reading %s back: %w", topic, err)
		}
		fetches.EachRecord(func(r *kgo.Record) {
			if !r.Attrs.IsControl() {
				visit(r)
			}
			if r.Offset+1 >= ends[r.Partition] {
				delete(ends, r.Partition)
			}
		})
	}
	return nil
}

// remove deletes topics and groups, and passes over those that do not exist.
func (w *witness) remove(ctx context.Context, topics, groups []string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute+requestTimeout)
	defer cancel()
	// A group whose member was killed cannot be deleted until that member's session is over.
	return persist(ctx, "cleaning up", func() error {
		deletedTopics, topicsErr := w.DeleteTopics(ctx, topics...)
		deletedGroups, groupsErr := w.DeleteGroups(ctx, groups...)
		errs := []error{topicsErr, groupsErr}
		for name, deleted := range deletedTopics {
			if deleted.Err != nil && !errors.Is(deleted.Err, kerr.UnknownTopicOrPartition) {
				errs = append(errs, fmt.Errorf("topic %s: %w", name, deleted.Err))
			}
		}
		for name, deleted := range deletedGroups {
			if deleted.Err != nil && !errors.Is(deleted.Err, kerr.GroupIDNotFound) {
				errs = append(errs, fmt.Errorf("group %s: %w", name, deleted.Err))
			}
		}
		return errors.Join(errs...)
	})
}
