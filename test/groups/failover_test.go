package groups_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

func TestMembersKeepTheirPartitionsWhenTheirCoordinatorIsKilled(t *testing.T) {
	// With one partition of offsets, every group has the same coordinator.
	k := testcluster.StartKafka(t, 3, "offsets.topic.num.partitions=1\n")
	members := map[*scene]*rig.Member{}
	for _, protocol := range rig.Protocols(k.Cluster) {
		s := &scene{Rig: rig.New(t, k.Cluster, 3)}
		s.Use(protocol)
		s.Feed(fed)
		members[s] = s.caughtUp()
	}
	found, err := (&kmsg.FindCoordinatorRequest{CoordinatorKey: "any"}).RequestWith(patiently(t), k.Client())
	rig.Is(t, err, nil)
	k.Kill(int(found.NodeID))
	for s, m := range members {
		s.Feed(fed)
		s.awaitCommitted()
		s.complete(2*fed, m)
		rig.Equal(t, "joins", count[telemetry.RebalanceStarted](m), 1)
	}
}
