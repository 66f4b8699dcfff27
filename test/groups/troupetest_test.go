package groups_test

import (
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/troupetest"
)

func TestTheTestKitFollowsANewSubscription(t *testing.T) {
	troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
		var sink rig.Sink
		k.Feed("old", "a")
		k.Feed("new", "b", "c")
		c := k.Start(troupe.Config{Topics: []string{"old"}}, sink.Handler())
		c.WaitHandled()

		rig.Is(t, c.Subscribe(troupe.Subscription{Topics: []string{"new"}}), nil)
		c.WaitHandled()
		c.AssertCommitted("new", 2)

		// Neither a refused subscription nor a rebalance brings another back.
		_ = rig.ErrorAs[*troupe.ConfigError](t, c.Subscribe(troupe.Subscription{}))
		c.Rebalance()
		k.Feed("old", "unread")
		k.Feed("new", "d")
		c.WaitHandled()
		c.AssertCommitted("old", 1)
		c.AssertCommitted("new", 3)
	})
}
