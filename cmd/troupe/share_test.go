package main

import (
	"context"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
)

func TestAShareGroupIsCheckedShownAndReset(t *testing.T) {
	s := newShell(t, 1)
	if !s.Serves(kmsg.ShareFetch) {
		t.Skip("the brokers lack share groups")
	}
	s.Feed(5)
	path := configFile(t, fmt.Sprintf("{brokers: [%s], group: %s, topics: [%s], membership: {protocol: share}, share: {allow_drops: true}}", s.brokers(), s.Group, s.Topic))
	runWith(t, "", "check", "-c", path).exits(0, "DescribeConfigs on group", "AlterConfigs on group", ".troupe.dlq", ".replay")
	runWith(t, "", "groups", "reset", "-c", path, "--topic", s.Topic, "--to", "2", "--execute").exits(exitFailed, "has never run")
	cfg, err := troupe.LoadConfig(path)
	rig.Is(t, err, nil)
	member := s.Start(cfg, troupe.Each(func(context.Context, troupe.Record) error { return nil }))
	member.CatchUp()
	check := func(settings string) ran {
		return runWith(t, "", "check", "-c", configFile(t, fmt.Sprintf("{brokers: [%s], group: %s, topics: [%s], membership: {protocol: share}, %s}", s.brokers(), s.Group, s.Topic, settings)))
	}
	check("start_at: latest, share: {allow_drops: true}").exits(exitFailed, "share.auto.offset.reset", "kafka-configs.sh")
	if s.Fake != nil || s.FeatureLevel("share.version") < 2 {
		check("").exits(exitFailed, "allow_drops")
	} else {
		check("").exits(0, "Create on topic dlq."+s.Group)
	}
	s.run("groups", "show", s.Group).exits(0, "with 1 member and a lag of 0", member.Snapshot().Member.ID)
	reset := []string{"groups", "reset", s.Group, "--to", "2", "--execute"}
	s.run(reset...).exits(exitFailed, "is live")
	member.Close()
	s.run(reset...).exits(0, "Reset 1 partition")
	s.run("groups", "show", s.Group).exits(0, "a lag of 3")
}
