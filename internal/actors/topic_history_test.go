package actors

import (
	"testing"
	"time"

	"github.com/troupe-go/troupe/kafka"
)

func TestAnOlderEpochIsBelievedOnlyOnceNoBrokerHasContradictedItForAWhile(t *testing.T) {
	var history topicHistory
	for _, step := range []struct{ second, reported, believed int32 }{
		{0, 6, 6}, {1, 5, 6}, {4, 6, 6}, // a broker lags
		{30, 2, 6}, {34, 2, 6}, {35, 2, 2}, {36, 3, 3}, // the cluster was restored
	} {
		var topic Topic
		answer := Topic{ID: kafka.TopicID{1}, Partitions: []Partition{{LeaderEpoch: step.reported}}}
		topic, history = history.take(answer, "cluster", time.Unix(int64(1+step.second), 0))
		if got := topic.Partitions[0].LeaderEpoch; got != step.believed {
			t.Fatalf("%+v: believed %d", step, got)
		}
	}
}

func TestATopicWithNoIDIsReplacedOnlyOnEvidence(t *testing.T) {
	for name, c := range map[string]struct {
		before, after int32
		between       error
		cluster       string
		replaced      bool
	}{
		"missing, with new epochs":      {3, 0, kafka.UnknownTopicOrPartition, "a", true},
		"missing, with no epochs":       {kafka.NoEpoch, kafka.NoEpoch, kafka.UnknownTopicOrPartition, "a", true},
		"missing, with the same epochs": {3, 3, kafka.UnknownTopicOrPartition, "a", false},
		"forbidden":                     {0, 0, kafka.TopicAuthorizationFailed, "a", false},
		"without a leader":              {3, 2, kafka.LeaderNotAvailable, "a", false},
		"in another cluster":            {0, 0, kafka.LeaderNotAvailable, "b", true},
	} {
		now := time.Unix(1, 0)
		_, first := topicHistory{}.take(Topic{Partitions: []Partition{{LeaderEpoch: c.before}}}, "a", now)
		_, last := first.take(Topic{Err: c.between}, "a", now)
		_, last = last.take(Topic{Partitions: []Partition{{LeaderEpoch: c.after}}}, c.cluster, now)
		if DifferentTopics(first.localID(), last.localID()) != c.replaced {
			t.Errorf("%s: replaced should be %v", name, c.replaced)
		}
	}
}
