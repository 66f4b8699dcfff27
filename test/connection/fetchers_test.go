package connection_test

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/wire"
)

func fetchersOf(m *rig.Member) (names []string) {
	for _, subtree := range m.Snapshot().Tree.Children {
		if subtree.Name == "fetchers" {
			for _, fetcher := range subtree.Children[1:] { // after the router
				names = append(names, fetcher.Name)
			}
		}
	}
	return names
}

func TestAFetcherWithNothingToReadIsRemovedAndItsMemoryGoesToTheOthers(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		lead := func(nodes ...int32) {
			for partition, node := range nodes {
				if err := r.Fake.MoveTopicPartition(r.Topic, int32(partition), node); err != nil {
					t.Fatal(err)
				}
			}
		}
		var sizes rig.Log[int32]
		r.Fake.ControlKey(kmsg.Fetch.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
			sizes.Add(req.(*kmsg.FetchRequest).MaxBytes)
			return nil, nil, false
		})
		lead(0, 1, 2)
		cfg := r.Config()
		cfg.MemoryLimit = 4 * troupe.MiB
		m := r.Start(cfg, troupe.Each(func(context.Context, troupe.Record) error { return nil }))
		sizeAfter := func(idle time.Duration) int32 {
			time.Sleep(idle)
			all := sizes.All()
			return all[len(all)-1]
		}
		m.CatchUp()
		rig.Equal(t, "fetchers", fetchersOf(m), []string{"fetcher 0", "fetcher 1", "fetcher 2"})

		lead(0, 0, 0)
		if err := r.Fake.RemoveNode(2); err != nil {
			t.Fatal(err)
		}
		lead(0, 0, 0) // a removal shuffles the leaders
		if shared, alone := sizeAfter(5*time.Second), sizeAfter(time.Minute); alone <= shared {
			t.Errorf("a fetch asks for %d bytes, and asked for %d beside two idle fetchers", alone, shared)
		}
		rig.Equal(t, "fetchers", fetchersOf(m), []string{"fetcher 0"})

		lead(0, 1, 1)
		r.Feed(10)
		m.CatchUp()
		rig.Equal(t, "fetchers", fetchersOf(m), []string{"fetcher 0", "fetcher 1"})
		m.Close()
		rig.Equal(t, "committed", r.Offsets(), map[int32]int64{0: 20, 1: 20, 2: 20})
	})
}

func TestABrokersVersionsTakeNoRequestOnAnOpenSocket(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		cluster, _ := startCluster(t, r.Brokers(), r.Dial)
		refresh(t.Context(), t, cluster)
		asked := versionsOf(r, kmsg.ApiVersions)
		served, err := actors.Versions(t.Context(), cluster.At(r.Brokers()[0], nil))
		if err != nil || !served.APIs[kmsg.Fetch].Has(wire.Implemented()[kmsg.Fetch].Min) {
			t.Fatalf("got %v, %v", served, err)
		}
		rig.Equal(t, "requests", len(asked.All()), 0)
	})
}
