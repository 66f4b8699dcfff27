package client_test

import (
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
)

func TestAGroupResumesAfterTheRecordWhoseNextWasCommitted(t *testing.T) {
	s := anywhere(t, 1)
	client := s.connect()
	s.write(client, s.to, "a", "b", "c")
	fetched, err := client.Fetch(s.ctx, s.TP(0), 1, troupe.FetchOptions{})
	is(t, err, nil)
	b := fetched.Records[0]
	is(t, client.CommitOffsets(s.ctx, s.Group, map[troupe.TopicPartition]troupe.Offset{s.TP(0): troupe.Next(b)}), nil)

	committed, err := client.CommittedOffsets(s.ctx, s.Group)
	is(t, err, nil)
	equal(t, "leader epoch", committed[s.TP(0)].LeaderEpoch, b.LeaderEpoch)
	var sink rig.Sink
	s.Start(s.Config(), sink.Handler()).CatchUp()
	equal(t, "handled", sink.Offsets(0), []int64{2})
}
