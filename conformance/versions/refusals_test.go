package versions_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
)

func TestConnectingBelowTheFloorNamesTheReleaseNeeded(t *testing.T) {
	c := testcluster.StartFake(t, kfake.MaxVersions(kversion.V0_10_2()))
	_, err := troupe.Connect(t.Context(), troupe.Config{Brokers: c.Brokers()})
	_ = rig.ErrorAs[*troupe.VersionError](t, err, "Produce", "Kafka 0.11")
}

func TestAFeatureThatTheVersionCannotCarryIsRefusedByName(t *testing.T) {
	old, recent := posing(t, "1.0", kversion.V1_0_0()), posing(t, "4.2", kversion.V4_2_0())
	for name, c := range map[string]struct {
		server server
		pins   map[string]int16
		advice string
	}{
		"an old broker": {old, nil, "upgrade the broker"},
		"low pins":      {recent, map[string]int16{"join_group": 4, "produce": 6, "create_topics": 3}, "api_versions"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newTrial(t, c.server, c.server.open(t, kmsg.Fetch), new(tap), c.pins)
			r.create()
			client := r.connect()
			err := client.CreateTopic(r.ctx, troupe.TopicSpec{Name: "defaults", Partitions: 1})
			_ = rig.ErrorAs[*troupe.VersionError](t, err, "Replicas (Kafka 2.4)", c.advice)

			refused := client.Send(r.ctx, troupe.To(r.Topic).Partition(0).Compression(troupe.Zstd), troupe.Message{Value: make([]byte, 1000)})
			_, err = client.SendSync(r.ctx, troupe.To(r.Topic).Partition(1), troupe.Message{})
			r.ok(err)
			_, err = refused.Wait(r.ctx)
			_ = rig.ErrorAs[*troupe.VersionError](t, err, "zstd compression (Kafka 2.1)", c.advice)
			_, err = client.SendSync(r.ctx, troupe.To(r.Topic).Partition(0), troupe.Message{})
			r.ok(err)

			r.cfg.Membership.InstanceID = "billing-0"
			_ = rig.ErrorAs[*troupe.VersionError](t, r.Start(r.cfg, new(rig.Sink).Handler()).Result(), "membership.instance_id (Kafka 2.3)", c.advice)
		})
	}
}

func TestPinsThatCannotWorkWithTheRestOfTheConfigAreRefused(t *testing.T) {
	static, modern := troupe.MembershipConfig{InstanceID: "billing-0"}, troupe.MembershipConfig{Protocol: troupe.ConsumerProtocol}
	for _, c := range []struct {
		membership troupe.MembershipConfig
		pins       map[string]int16
		phrase     string
	}{
		{modern, map[string]int16{"metadata": 9}, "Metadata v10"},
		{modern, map[string]int16{"offset_commit": 8}, "OffsetCommit v9"},
		{static, map[string]int16{"heartbeat": 2}, "Heartbeat v3"},
		{static, map[string]int16{"offset_commit": 6}, "OffsetCommit v7"},
		{static, map[string]int16{"fetch": 13, "metadata": 9}, "Metadata v10"},
	} {
		cfg := troupe.Config{Brokers: testcluster.StartFake(t).Brokers(), Group: "billing", Topics: []string{"orders"}, Membership: c.membership, APIVersions: c.pins}
		_, err := troupe.Start(t.Context(), cfg, new(rig.Sink).Handler())
		_ = rig.ErrorAs[*troupe.ConfigError](t, err, "api_versions", c.phrase)
	}
}
