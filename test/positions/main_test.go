// Package positions_test tests where a consumer starts, what it fetches, and how it finds its place again.
package positions_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type stage func(*testing.T) *testcluster.Cluster

func anyCluster(t *testing.T) *testcluster.Cluster { return testcluster.New(t) }
func fake(t *testing.T) *testcluster.Cluster       { return testcluster.Fake(t) }

// underBothProtocols runs test on a new, empty topic under each group protocol.
func underBothProtocols(t *testing.T, on stage, partitions int, test func(*testing.T, *rig.Rig)) {
	t.Parallel()
	for _, protocol := range []troupe.Protocol{troupe.ClassicProtocol, troupe.ConsumerProtocol} {
		t.Run(string(protocol), func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, on(t), partitions)
			r.Use(protocol)
			test(t, r)
		})
	}
}
