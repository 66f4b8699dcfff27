package client_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/kafka"
)

func TestATopicIsCreatedGrownAndDeleted(t *testing.T) {
	s := anywhere(t, 1)
	client := s.connect()
	spec := troupe.TopicSpec{Name: s.Name("made"), Partitions: 2, Replicas: 1, Configs: map[string]string{"max.message.bytes": "500", "min.insync.replicas": "1"}}
	describe := func() (int, error) {
		cluster, err := client.Metadata(s.ctx, spec.Name)
		is(t, err, nil)
		return len(cluster.Topics[spec.Name].Partitions), cluster.Topics[spec.Name].Err
	}
	is(t, client.CreateTopic(s.ctx, spec), nil)
	is(t, client.CreateTopic(s.ctx, spec), kafka.TopicAlreadyExists, spec.Name)
	refused := s.failure(client.Send(s.ctx, troupe.To(spec.Name).Compression(troupe.Uncompressed), numbered(0, 600)))
	equal(t, "the configured limit", as[*troupe.TooLargeError](t, refused).Limit, 500)

	is(t, client.GrowTopic(s.ctx, spec.Name, 5), nil)
	is(t, client.GrowTopic(s.ctx, spec.Name, 3), kafka.InvalidPartitions)
	count, _ := describe()
	equal(t, "partitions", count, 5)
	all, err := client.Metadata(s.ctx)
	is(t, err, nil)
	equal(t, "brokers and partitions", []int{len(all.Brokers), len(all.Topics[s.Topic].Partitions)}, []int{len(s.Brokers()), 1})

	is(t, client.DeleteTopic(s.ctx, spec.Name), nil)
	_, err = describe()
	is(t, err, kafka.UnknownTopicOrPartition)
	is(t, client.DeleteTopic(s.ctx, spec.Name), kafka.UnknownTopicOrPartition)
	is(t, client.CreateTopic(s.ctx, troupe.TopicSpec{Name: "a b"}), kafka.InvalidTopicException)
	is(t, client.CreateTopic(s.ctx, troupe.TopicSpec{Name: spec.Name, Replicas: 9}), kafka.InvalidReplicationFactor)

	versions, err := client.APIVersions(s.ctx)
	is(t, err, nil)
	equal(t, "serves Fetch v12", versions["Fetch"].Has(12), true)
}

func TestOffsetsAreListedCommittedAndReadBackWithTheirLag(t *testing.T) {
	s := anywhere(t, 2)
	client := s.connect()
	start := time.Now().Add(-time.Hour)
	for i := range 10 {
		is(t, s.failure(client.Send(s.ctx, s.to.Partition(int32(i%2)), troupe.Message{Timestamp: start.Add(time.Duration(i/2) * time.Minute)})), nil)
	}
	s.DeleteRecords(s.Topic, 1, 1)
	partitions, err := client.Partitions(s.ctx, s.Topic)
	is(t, err, nil)
	for at, want := range map[troupe.Origin][2]int64{
		troupe.Earliest: {0, 1}, troupe.Latest: {5, 5}, troupe.At(start.Add(90 * time.Second)): {2, 2}, troupe.At(time.Now()): {5, 5},
	} {
		offsets, err := client.Offsets(s.ctx, at, partitions...)
		is(t, err, nil)
		equal(t, string(at), offsets, map[troupe.TopicPartition]int64{s.TP(0): want[0], s.TP(1): want[1]})
	}

	offset := troupe.OffsetAt(3)
	offset.Metadata = "note"
	err = client.CommitOffsets(s.ctx, s.Group, map[troupe.TopicPartition]troupe.Offset{s.TP(0): offset})
	is(t, err, nil)
	equal(t, "as another client sees it", s.Offsets(), map[int32]int64{0: 3})
	for _, asked := range [][]troupe.TopicPartition{nil, partitions} {
		committed, err := client.CommittedOffsets(s.ctx, s.Group, asked...)
		is(t, err, nil)
		equal(t, "committed", committed, map[troupe.TopicPartition]troupe.Offset{s.TP(0): offset})
	}
	lag, err := client.Lag(s.ctx, s.Group)
	is(t, err, nil)
	equal(t, "lag", lag, []troupe.PartitionLag{{TopicPartition: s.TP(0), Committed: 3, End: 5, Lag: 2}, {TopicPartition: s.TP(1), Committed: -1, End: 5, Lag: 4}})
	_, err = client.Offsets(s.ctx, troupe.Latest, s.TP(2))
	is(t, err, kafka.UnknownTopicOrPartition, "no partition 2")
}

func TestAnOffsetInADeletedTopicHidesNoLag(t *testing.T) {
	s := anywhere(t, 1)
	s.Feed(5)
	client := s.connect()
	offset := troupe.OffsetAt(3)
	offset.Metadata = "troupe/1 n=1 id=0123456789abcdef0123456789abcdef"
	is(t, client.CommitOffsets(s.ctx, s.Group, map[troupe.TopicPartition]troupe.Offset{s.TP(0): offset}), nil)
	lag, err := client.Lag(s.ctx, s.Group)
	is(t, err, nil)
	equal(t, "lag", lag, []troupe.PartitionLag{{TopicPartition: s.TP(0), Committed: -1, End: 5, Lag: 5}})
}

func TestAGroupIsListedDescribedAndDeletedOnceItIsEmpty(t *testing.T) {
	for _, protocol := range []troupe.Protocol{troupe.ClassicProtocol, troupe.ConsumerProtocol} {
		t.Run(string(protocol), func(t *testing.T) {
			s := anywhere(t, 2)
			s.Use(protocol)
			client := s.connect()
			member := s.Start(s.Config(), new(rig.Sink).Handler())
			member.CatchUp()
			groups, err := client.Groups(s.ctx)
			is(t, err, nil)
			equal(t, "listed", slices.ContainsFunc(groups, func(g troupe.GroupSummary) bool { return g.Name == s.Group && g.State == "Stable" }), true)
			group, err := client.DescribeGroup(s.ctx, s.Group)
			is(t, err, nil)
			equal(t, "protocol and member", []string{group.Protocol, group.Members[0].ID}, []string{string(protocol), member.Snapshot().Member.ID})
			equal(t, "partitions", group.Members[0].Partitions, []troupe.TopicPartition{s.TP(0), s.TP(1)})

			is(t, client.DeleteGroup(s.ctx, s.Group), kafka.NonEmptyGroup)
			err = client.CommitOffsets(s.ctx, s.Group, map[troupe.TopicPartition]troupe.Offset{s.TP(0): troupe.OffsetAt(0)})
			is(t, as[*troupe.OffsetsError](t, err).Partitions[s.TP(0)], kafka.UnknownMemberID)
			member.Close()
			is(t, client.DeleteGroup(s.ctx, s.Group), nil)
			_, err = client.DescribeGroup(s.ctx, s.Group)
			is(t, err, kafka.GroupIDNotFound)
		})
	}
}

// Kafka stores each offset with its group's name, and a request's offsets as one batch of at most 1 MiB.
// A long name takes a few partitions past that, as 10,000 partitions do with a short one.
func TestOffsetsThatExceedOneBatchOfTheCoordinatorAreAllCommitted(t *testing.T) {
	const partitions = 50
	s := anywhere(t, partitions)
	s.Group += strings.Repeat("g", 20_000)
	at := func(offset int64) (map[troupe.TopicPartition]troupe.Offset, map[int32]int64) {
		offsets, want := map[troupe.TopicPartition]troupe.Offset{}, map[int32]int64{}
		for p := range int32(partitions) {
			offsets[s.TP(p)], want[p] = troupe.Offset{Position: kafka.At(offset), Metadata: strings.Repeat("m", 4000)}, offset
		}
		return offsets, want
	}
	offsets, want := at(1)
	is(t, s.connect().CommitOffsets(s.ctx, s.Group, offsets), nil)
	equal(t, "committed", s.Offsets(), want)

	offsets, want = at(2)
	client := s.connect(producing(troupe.ProducerConfig{TransactionalID: s.Name("txn")}))
	is(t, client.Transact(s.ctx, func(txn *troupe.Transaction) error {
		return txn.AddOffsets(s.ctx, troupe.GroupOffsets{Group: s.Group, Offsets: offsets})
	}), nil)
	rig.Eventually(t, "the transaction's offsets are stored", func() bool { return maps.Equal(s.Offsets(), want) })
}
