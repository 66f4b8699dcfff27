package main

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

func (s shell) groups(args string) ran {
	return s.run(append(strings.Fields("groups "+strings.ReplaceAll(args, "TOPIC", s.Topic)), s.Group)...)
}

func (s shell) awaitStatus(phrases ...string) {
	rig.Eventually(s.T, "the status has "+strings.Join(phrases, ", "), func() bool {
		status := strings.Join(strings.Fields(s.groups("status").stdout), " ")
		for _, phrase := range phrases {
			if !strings.Contains(status, phrase) {
				return false
			}
		}
		return true
	})
}

var failsPoison = troupe.Each(func(_ context.Context, r troupe.Record) error {
	if strings.HasPrefix(string(r.Value), "poison") {
		return errors.New("no\x1b[2J currency")
	}
	return nil
})

func TestAGroupIsShownReleasedAndPausedFromOutside(t *testing.T) {
	s := newShell(t, 2)
	s.groups("status").exits(exitFailed, "group_control: true")
	cfg := s.Config()
	cfg.GroupControl = true
	a, b := s.Start(cfg, failsPoison), s.Start(cfg, failsPoison)
	rig.Eventually(t, "each has a partition", func() bool { return len(a.Snapshot().Partitions) == 1 && len(b.Snapshot().Partitions) == 1 })
	s.pipe("a\npoison\nc", "produce", s.Topic, "-p", "1").exits(0)
	s.awaitStatus("0 running", "1 held 1 2 0", `no\u001b[2J currency`)

	s.groups("release -t TOPIC -p 1 --offset 2").exits(exitFailed, "released nothing")
	s.groups("release -t TOPIC -p 7 --offset 1").exits(exitFailed, "nothing was ordered")
	s.groups("release -t TOPIC -p 1 --offset 1 --action stop").exits(exitUsage, "dead_letter or skip")
	s.groups("release -t TOPIC -p 1").exits(exitUsage, "offset")
	s.groups("release -t TOPIC -p 1 --offset 1").exits(0, "at offset 1, by dead_letter")
	rig.Equal(t, "dead letters", strings.Count(s.run("dlq", "list", "--json", "-g", s.Group).exits(0).stdout, "\n"), 1)

	s.groups("pause -t ordrs").exits(exitFailed, "does not read")
	s.groups("pause -p 1").exits(exitUsage, "--topic")
	s.groups("resume").exits(exitFailed, "no pause")
	s.groups("pause -t TOPIC").exits(0, "on 2 members")
	rig.Equal(t, "states", []telemetry.PartitionState{a.Snapshot().Partitions[0].State, b.Snapshot().Partitions[0].State}, []telemetry.PartitionState{"paused", "paused"})
	s.groups("status").exits(0, "0 paused", "1 paused", giver()+" paused the partitions of")
	s.groups("resume -t TOPIC -p 0").exits(exitFailed, "as a whole")
	a.Close()
	b.Close()
	s.groups("resume").exits(0, "No member is reading")
	s.groups("status").exits(0, "0 unowned", "1 unowned 3 0")

	cfg.GroupControl = false
	s.Start(cfg, failsPoison).CatchUp()
	s.groups("pause --wait 1s").exits(exitPartial, "1 member did not act")
	s.groups("status").exits(0, "0 unreported")
}

func TestAParkedKeyIsReleasedThroughTheGroup(t *testing.T) {
	s := newShell(t, 1)
	cfg := s.Config()
	cfg.GroupControl, cfg.ShowKeys = true, true
	cfg.Failure = troupe.FailureConfig{Then: troupe.Park, Attempts: 1, Backoff: troupe.Backoff{Min: time.Hour, Max: time.Hour}}
	s.pipe("ann:poison\nann:poison\nann:poison\nbob:b", "produce", s.Topic, "-K", ":").exits(0)
	m := s.Start(cfg, failsPoison)
	m.CatchUp()
	s.awaitStatus("0 running 4 0 1", "parked at offset 0")

	s.groups("release -t TOPIC -p 0 --offset 0 --action skip").exits(0, "by skip")
	s.groups("release -t TOPIC -p 0 --offset 1 --all-records").exits(0, "by dead_letter")
	rig.Equal(t, "parked keys, dead letters", []int{len(m.Parked()), strings.Count(s.run("dlq", "list", "--json", "-g", s.Group).exits(0).stdout, "\n")}, []int{0, 2})
}

func TestAReleaseSaysThatTheRecordCannotBeSetAside(t *testing.T) {
	s := newShell(t, 1)
	cfg := s.Config()
	cfg.GroupControl = true
	cfg.Failure.DeadLetterSink = func(context.Context, troupe.DeadLetterEntry) error { return errors.New("the sink is full") }
	s.pipe("poison", "produce", s.Topic).exits(0)
	s.Start(cfg, failsPoison)
	s.awaitStatus("0 held 0")
	// On a slow machine the order expires before its answer is read. Either way it must not pass for done.
	if r := s.groups("release -t TOPIC -p 0 --offset 0 --wait 2s"); r.code == exitFailed {
		r.exits(exitFailed, "expired")
	} else {
		r.exits(exitPartial, "has yet to set the record aside")
	}
}
