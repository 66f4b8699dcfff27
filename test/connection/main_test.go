// Package connection_test tests sockets, versions and metadata against brokers that misbehave.
package connection_test

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/supervisor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// virtual runs a test in virtual time, on a topic of three partitions with ten records each.
func virtual(t *testing.T, test func(*testing.T, *rig.Rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, testcluster.Virtual(t), 3)
		r.Feed(10)
		test(t, r)
	})
}

// watched returns the rig's config, with sockets that the test can break.
func watched(r *rig.Rig) (troupe.Config, *rig.Sockets) {
	cfg, sockets := r.Config(), &rig.Sockets{Through: r.Dial}
	cfg.Dialer = sockets.Dial
	return cfg, sockets
}

// versionsOf records the version of each later request of one API.
func versionsOf(r *rig.Rig, key kmsg.Key) *rig.Log[int16] {
	versions := new(rig.Log[int16])
	r.Fake.ControlKey(key.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		versions.Add(req.GetVersion())
		return nil, nil, false
	})
	return versions
}

// startCluster runs the metadata and connection actors alone.
func startCluster(t *testing.T, seeds []string, dial func(context.Context, string, string) (net.Conn, error)) (*actors.Cluster, *supervisor.Tree) {
	cluster := actors.NewCluster(actors.ClusterConfig{
		Seeds:   seeds,
		Dial:    wire.DialConfig{Dial: dial, Timeout: 30 * time.Second},
		Restart: supervisor.Policy{Type: supervisor.Permanent, MaxRestarts: 10, Window: time.Second},
		Bus:     events.NewBus(zap.NewNop()),
	})
	tree := supervisor.Start(supervisor.NewSystem(zap.NewNop()), cluster.Supervisor(), func(supervisor.Event) {})
	t.Cleanup(func() {
		tree.Stop()
		<-tree.Done()
		cluster.Close()
	})
	return cluster, tree
}

func refresh(ctx context.Context, t *testing.T, cluster *actors.Cluster, topics ...string) *actors.View {
	t.Helper()
	view, err := cluster.Refresh(ctx, topics...)
	if err != nil {
		t.Fatal(err)
	}
	return view
}
