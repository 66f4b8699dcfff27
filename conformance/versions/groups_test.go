package versions_test

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

func classicGroup(r *trial)  { group(r, troupe.ClassicProtocol) }
func consumerGroup(r *trial) { group(r, troupe.ConsumerProtocol) }

// group has a second member take over one partition, with no record lost or repeated, and then both leave.
func group(r *trial, protocol troupe.Protocol) {
	r.create()
	r.Feed(5)
	r.cfg.Membership.Protocol = protocol
	client := r.connect()
	described := func() troupe.GroupDescription {
		g, err := client.DescribeGroup(r.ctx, r.Group)
		r.ok(err)
		return g
	}
	var sink rig.Sink
	first := r.Start(r.cfg, sink.Handler())
	sink.Exactly(r.T, 2, 5)
	second := r.Start(r.cfg, sink.Handler())
	rig.Eventually(r.T, "each member has a partition", func() bool {
		members := described().Members
		return len(members) == 2 && len(members[0].Partitions) == 1 && len(members[1].Partitions) == 1
	})
	rig.Equal(r.T, "the protocol", described().Protocol, string(protocol))
	r.Feed(5)
	sink.Exactly(r.T, 2, 10)
	groups, err := client.Groups(r.ctx)
	r.ok(err)
	if !slices.ContainsFunc(groups, func(g troupe.GroupSummary) bool { return g.Name == r.Group }) {
		r.T.Fatalf("the group is not among %v", groups)
	}
	first.Close()
	second.Close()
	sink.Exactly(r.T, 2, 10)
	rig.Equal(r.T, "members that did not leave", len(described().Members), 0)
	rig.Equal(r.T, "the offsets that another client sees", r.Offsets(), map[int32]int64{0: 10, 1: 10})
	committed, err := client.CommittedOffsets(r.ctx, r.Group)
	r.ok(err)
	rig.Equal(r.T, "the committed offset", committed[r.TP(1)].Offset, 10)
	if r.server.serves(kmsg.DeleteGroups) {
		r.ok(client.DeleteGroup(r.ctx, r.Group))
		_, err = client.DescribeGroup(r.ctx, r.Group)
		rig.Is(r.T, err, kafka.GroupIDNotFound)
	}
}

// shareGroup finishes a topic, is moved back, and finishes the rest again.
func shareGroup(r *trial) {
	r.create()
	r.Feed(5)
	r.cfg.Membership.Protocol, r.cfg.Commit, r.cfg.Share.AllowDrops = troupe.ShareProtocol, troupe.CommitConfig{}, true
	client := r.connect()
	var handled rig.Log[int64]
	handler := troupe.Each(func(_ context.Context, record troupe.Record) error {
		handled.Add(record.Offset)
		return nil
	})
	member := r.Start(r.cfg, handler)
	member.CatchUp()
	described, err := client.DescribeGroup(r.ctx, r.Group)
	r.ok(err)
	rig.Equal(r.T, "the protocol and the members", []any{described.Protocol, len(described.Members)}, []any{"share", 1})
	member.Close()
	r.ok(client.CommitOffsets(r.ctx, r.Group, map[troupe.TopicPartition]troupe.Offset{r.TP(1): troupe.OffsetAt(4)}))
	// A member that pauses at its first record has no fetch to send the ack with.
	r.ok(r.Start(r.cfg, troupe.Each(func(ctx context.Context, record troupe.Record) error {
		handled.Add(record.Offset)
		troupe.ConsumerOf(ctx).Pause()
		troupe.ConsumerOf(ctx).Stop()
		return nil
	})).Result())
	rig.Equal(r.T, "offsets handled after the move", handled.All()[10:], []int64{4})
}

// leaderChange resumes from an offset that the epoch which it names never reached.
func leaderChange(r *trial) {
	r.Partitions = 1
	r.create()
	r.Feed(5)
	client := r.connect()
	where := func() (leader, epoch int32) {
		view, err := client.Metadata(r.ctx, r.Topic)
		r.ok(err)
		p := view.Topics[r.Topic].Partitions[0]
		return p.Leader, p.LeaderEpoch
	}
	leader, epoch := where()
	r.moveAwayFrom(leader)
	rig.Eventually(r.T, "another broker leads", func() bool { now, _ := where(); return now != leader })
	r.Feed(5)
	stale := troupe.Offset{Position: kafka.Position{Offset: 8, LeaderEpoch: epoch}}
	r.ok(client.CommitOffsets(r.ctx, r.Group, map[troupe.TopicPartition]troupe.Offset{r.TP(0): stale}))
	var sink rig.Sink
	m := r.Start(r.cfg, sink.Handler())
	rig.Equal(r.T, "the event", rig.Await[telemetry.LogTruncated](m, 1), telemetry.LogTruncated{TopicPartition: r.TP(0), From: 8, To: 5})
	sink.WaitLen(r.T, 5)
	rig.Equal(r.T, "delivered", sink.Offsets(0), rig.Range(5, 10))
}

func (r *trial) moveAwayFrom(leader int32) {
	witness := r.Client()
	brokers := request[*kmsg.MetadataResponse](r.T, witness, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).Brokers
	to := brokers[slices.IndexFunc(brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID != leader })].NodeID
	if r.Fake != nil {
		r.ok(r.Fake.MoveTopicPartition(r.Topic, 0, to))
		return
	}
	req := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	req.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{
		Topic: r.Topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: []int32{to}}},
	}}
	r.ok(wire.ErrorFor(request[*kmsg.AlterPartitionAssignmentsResponse](r.T, witness, req).Topics[0].Partitions[0].ErrorCode))
}
