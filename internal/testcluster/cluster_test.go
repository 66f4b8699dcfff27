package testcluster_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/troupe-go/troupe/internal/testcluster"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func wantValues(t *testing.T, c *testcluster.Cluster, topic string, want ...string) {
	t.Helper()
	var got []string
	for _, r := range c.ReadAll(topic) {
		got = append(got, string(r.Value))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("read %q, want %q", got, want)
	}
}

func wantOffsets(t *testing.T, got, want map[int32]int64) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Fatalf("offsets are %v, want %v", got, want)
	}
}

func reshapeTopic(t *testing.T, c *testcluster.Cluster) {
	topic := c.Topic(2)
	c.Fill(topic, 2, 2)
	c.AddPartitions(topic, 3)
	c.Fill(topic, 3, 1)
	c.DeleteRecords(topic, 1, 2)
	wantOffsets(t, c.Ends(topic), map[int32]int64{0: 3, 1: 3, 2: 1})
	wantValues(t, c, topic, "0/0", "0/1", "0/2", "1/2", "2/0")

	c.DeleteTopic(topic)
	c.CreateTopic(topic, 1)
	wantValues(t, c, topic)
	c.Fill(topic, 1, 1)
	wantValues(t, c, topic, "0/0")
}

func TestChangesToATopicAreVisibleAtOnce(t *testing.T) { reshapeTopic(t, testcluster.New(t)) }

func TestVirtualClusterWorksInABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { reshapeTopic(t, testcluster.Virtual(t)) })
}

func TestCommittedReturnsOnlyTheTopicsCommits(t *testing.T) {
	c := testcluster.New(t)
	group, topic, other := c.Name("group"), c.Topic(2), c.Topic(1)
	wantOffsets(t, c.Committed(group, topic), nil)
	c.Commit(group, topic, 1, 7, "")
	c.Commit(group, other, 0, 9, "note")
	wantOffsets(t, c.Committed(group, topic), map[int32]int64{1: 7})
}

func TestReadAllLeavesOutAbortedRecords(t *testing.T) {
	c := testcluster.New(t)
	topic := c.Topic(1)
	client := c.Client(kgo.TransactionalID(c.Name("txn")), kgo.DefaultProduceTopic(topic))
	for _, value := range []string{"kept", "aborted"} {
		if err := client.BeginTransaction(); err != nil {
			t.Fatal(err)
		}
		if err := client.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr(); err != nil {
			t.Fatal(err)
		}
		if err := client.EndTransaction(t.Context(), value == "kept"); err != nil {
			t.Fatal(err)
		}
	}
	wantValues(t, c, topic, "kept")
}

func TestPrivateKafkaTakesPropertiesAndSurvivesAKill(t *testing.T) {
	k := testcluster.StartKafka(t, 1, "broker.rack=rack-@NODE@")
	topic := k.Topic(1)
	k.Fill(topic, 1, 2)
	k.Kill(1)
	k.Up(1)
	wantValues(t, k.Cluster, topic, "0/0", "0/1")
	out := testcluster.Tool(t, "org.apache.kafka.tools.BrokerApiVersionsCommand", "--bootstrap-server", k.Addr(1, 0))
	if !strings.Contains(out, "rack: rack-1") {
		t.Fatalf("the broker does not report its rack:\n%s", out)
	}
}
