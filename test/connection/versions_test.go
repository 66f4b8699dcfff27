package connection_test

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/internal/wire"
)

// poseAs makes the brokers advertise a release's versions to later connections.
func poseAs(r *rig.Rig, release *kversion.Versions) {
	r.Fake.ControlKey(kmsg.ApiVersions.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		r.Fake.KeepControl()
		resp := req.ResponseKind().(*kmsg.ApiVersionsResponse)
		if most, _ := release.LookupMaxKeyVersion(req.Key()); req.GetVersion() > most {
			resp.Version, resp.ErrorCode = 0, 35 // UNSUPPORTED_VERSION
			return resp, nil, true
		}
		release.EachMaxKeyVersion(func(key, most int16) {
			resp.ApiKeys = append(resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key, MaxVersion: most})
		})
		return resp, nil, true
	})
}

func TestEachReleaseSinceTheFloorIsReadAtItsOwnVersions(t *testing.T) {
	for name, release := range map[string]*kversion.Versions{
		"0.11": kversion.V0_11_0(), "1.0": kversion.V1_0_0(), "1.1": kversion.V1_1_0(), "2.1": kversion.V2_1_0(),
		"2.4": kversion.V2_4_0(), "2.8": kversion.V2_8_0(), "3.3": kversion.V3_3_0(), "3.9": kversion.V3_9_0(),
	} {
		t.Run(name, func(t *testing.T) {
			virtual(t, func(t *testing.T, r *rig.Rig) {
				poseAs(r, release)
				r.Fake.Control(func(req kmsg.Request) (kmsg.Response, error, bool) {
					if most, ok := release.LookupMaxKeyVersion(req.Key()); req.Key() != kmsg.ApiVersions.Int16() && (!ok || req.GetVersion() > most) {
						t.Errorf("sent %s v%d", kmsg.NameForKey(req.Key()), req.GetVersion())
					}
					return nil, nil, false
				})
				var sink rig.Sink
				m := r.Start(r.Config(), sink.Handler())
				sink.Exactly(t, 3, 10)
				m.Close()
				// A second member finds the commits.
				next := r.Start(r.Config(), sink.Handler())
				next.CatchUp()
				next.Close()
				sink.Exactly(t, 3, 10)
			})
		})
	}
}

func TestABrokerBelowTheFloorIsRefusedWithBothRanges(t *testing.T) {
	r := &rig.Rig{Cluster: testcluster.Fake(t, kfake.NumBrokers(1)), T: t, Topic: "orders", Group: "billing"}
	poseAs(r, kversion.V0_10_2())
	_ = rig.ErrorAs[*troupe.VersionError](t, r.Start(r.Config(), new(rig.Sink).Handler()).Result(), "Produce v3 to v", "v0 to v2", "0.11")
}

func TestAPinThatTheBrokerLacksIsAnError(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		poseAs(r, kversion.V2_1_0())
		cfg := r.Config()
		cfg.APIVersions = map[string]int16{"fetch": 12}
		_ = rig.ErrorAs[*troupe.VersionError](t, r.Start(cfg, new(rig.Sink).Handler()).Result(), "Fetch is pinned to v12", "v0 to v10", "api_versions")
	})
}

func TestTheCallersPinComesFirstAndThenTheConfigs(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		lookups := versionsOf(r, kmsg.ListOffsets)
		cfg := r.Config()
		cfg.APIVersions = map[string]int16{"list_offsets": 3}
		m := r.Start(cfg, new(rig.Sink).Handler())
		m.CatchUp()
		if err := m.SeekTo(wire.WithPins(t.Context(), wire.Pins{kmsg.ListOffsets: 5}), troupe.Latest); err != nil {
			t.Fatal(err)
		}
		if got := slices.Compact(slices.Clone(lookups.All())); !slices.Equal(got, []int16{3, 5}) {
			t.Fatalf("sent the versions %v", got)
		}
	})
}

func TestVersionsAreNegotiatedAgainAfterAReconnect(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		cfg, sockets := watched(r)
		fetches := versionsOf(r, kmsg.Fetch)
		var sink rig.Sink
		m := r.Start(cfg, sink.Handler())
		sink.Exactly(t, 3, 10)
		poseAs(r, kversion.V2_1_0())
		sockets.Cut()
		r.Feed(10)
		sink.Exactly(t, 3, 20)
		if got := fetches.All(); got[0] <= 12 || got[len(got)-1] != 10 {
			t.Fatalf("fetched with the versions %v", got)
		}
		m.Close()
	})
}

func TestAnAPIThatTheBrokerLacksFailsOnlyItsOwnCall(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		poseAs(r, kversion.V1_0_0())
		sockets := &rig.Sockets{Through: r.Dial}
		cluster, _ := startCluster(t, r.Brokers()[:1], sockets.Dial)
		_, err := actors.Ask[*kmsg.DeleteGroupsResponse](t.Context(), cluster.Any(), kmsg.NewPtrDeleteGroupsRequest())
		_ = rig.ErrorAs[*troupe.VersionError](t, err, "DeleteGroups", "does not serve it")
		if refresh(t.Context(), t, cluster); len(sockets.All()) != 1 {
			t.Fatalf("it took %d sockets", len(sockets.All()))
		}
	})
}
