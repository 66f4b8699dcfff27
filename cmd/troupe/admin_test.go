package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

func TestATopicIsCreatedListedShownAndDeleted(t *testing.T) {
	s := newShell(t, 1)
	topic := s.Name("made")
	s.run("topics", "create", topic, "-p", "2", "-r", "1", "--set", "cleanup.policy=delete", "--set", "min.insync.replicas=1").exits(0, "with 2 partitions")
	s.run("topics", "delete", topic).exits(exitUsage, "--execute")
	s.pipe("a", "produce", topic, "-p", "1").exits(0)
	s.run("topics").exits(0, topic+" 2 1 0")
	s.run("topics", "show", topic, "--json").exits(0, `"start":0,"end":1}`)
	s.run("topics", "delete", topic, "--execute").exits(0)
	s.run("topics", "show", topic).exits(exitFailed, "does not exist")
}

func TestAResetShowsItsPlanRefusesALiveGroupAndKeepsTheMetadata(t *testing.T) {
	s := newShell(t, 2)
	s.Feed(10)
	idle := troupe.Each(func(context.Context, troupe.Record) error { return nil })
	member := s.Start(s.Config(), idle)
	member.CatchUp()
	s.run("groups", "show", s.Group).exits(0, "with 1 member", member.Snapshot().Member.ID)
	s.run("groups", "reset", s.Group, "--to", "0", "--execute").exits(exitFailed, "is live")
	member.Close()

	s.run("groups", "reset", s.Group, "--to", "-4").exits(0, s.Topic+" 1 10 6 repeats 4", "Nothing was changed")
	s.run("groups", "reset", s.Group, "--to", "11", "--execute").exits(exitFailed, "has no offset 11")
	rig.Equal(t, "offsets", s.Offsets(), map[int32]int64{0: 10, 1: 10})
	s.run("groups", "reset", s.Group, "--to", "7", "-p", "1", "--execute").exits(0)
	s.run("groups", "show", s.Group).exits(0, s.Topic+" 0 10 10 0", s.Topic+" 1 7 10 3")
	s.run("groups", "reset", s.Name("typo"), "--to", "0", "--execute").exits(exitFailed, "has no offsets")
	if s.Fake != nil { // a shared cluster has other tests' groups, in any state
		s.run("groups", "--json").exits(0, `"state":"Empty","members":0,"lag":3}`)
	}

	s.run("groups", "reset", s.Group, "--to", "latest", "--execute").exits(0)
	s.AddPartitions(s.Topic, 3)
	s.pipe("in a new partition", "produce", s.Topic, "-p", "2").exits(0)
	cfg := s.Config()
	cfg.StartAt = troupe.Latest
	member = s.Start(cfg, idle)
	rig.Equal(t, "the new partition's start", rig.Await[telemetry.StartResolved](member, 1).Offset, 0)
}

func TestDeadLettersAreListedShownReplayedAndResolved(t *testing.T) {
	s := newShell(t, 1)
	dlq := func(args ...string) ran { return s.run(append([]string{"dlq", "-g", s.Group}, args...)...) }
	dlq("list").exits(exitFailed, "nothing has been dead-lettered")
	s.pipe("first secret\nsecond\nthird", "produce", s.Topic).exits(0)
	var fixed atomic.Bool
	var handled rig.Log[string]
	cfg := s.Config()
	cfg.Failure.Then = troupe.DeadLetter
	member := s.Start(cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
		if !fixed.Load() {
			return troupe.Poison(errors.New("no\x1b[2J such account"))
		}
		handled.Add(string(r.Value))
		return nil
	}))
	member.CatchUp()

	listing := dlq("list").exits(0, `no\u001b[2J such account`).stdout
	rig.Equal(t, "contents in the list", strings.Contains(listing, "secret"), false)
	var ids []string
	for line := range strings.Lines(dlq("list", "--json").exits(0).stdout) {
		var row entryRow
		rig.Is(t, json.Unmarshal([]byte(line), &row), nil)
		ids = append(ids, row.ID)
	}
	rig.Equal(t, "entries", len(ids), 3)
	dlq("show", ids[0]).exits(0, "value first secret", "at offset 0")
	dlq("show", ids[0], "--json").exits(0, `"value":"first secret"`)

	fixed.Store(true)
	dlq("resolve", ids[1], "mistyped").exits(exitPartial, "Resolved 1 dead letter.", "1 id matched no open entry")
	dlq("show", ids[1]).exits(exitFailed, "no open entry")
	dlq("replay", "--all", "--stage", "decode").exits(0, "Replayed 0")
	dlq("replay", "--all").exits(0, "Replayed 2", "metadata_interval")
	rig.Equal(t, "replayed", handled.Wait(t, "the replays", func(all []string) bool { return len(all) == 2 }), []string{"first secret", "third"})
	member.Close()
	plan := s.run("groups", "reset", s.Group, "--to", "earliest").exits(0, "repeats 3").stdout
	rig.Equal(t, "the replay topic in a reset", strings.Contains(plan, ".replay"), false)
	rig.Equal(t, "open", dlq("list", "--json").exits(0).stdout, "")
}

// keyed returns a config file in which the key "k" is 32 times this byte.
func (s shell) keyed(fill string) string {
	key := base64.StdEncoding.EncodeToString([]byte(strings.Repeat(fill, 32)))
	return configFile(s.T, fmt.Sprintf("{brokers: [%s], group: %s, failure: {then: dead_letter, dead_letter_key_id: k, dead_letter_keys: {k: '%s'}}}", s.brokers(), s.Group, key))
}

// deadLetter has the group fail on one record under a config file's policy, and returns the entry's id.
func (s shell) deadLetter(config, value, failure string) string {
	s.pipe(value, "produce", s.Topic).exits(0)
	app, err := troupe.LoadConfig(config)
	rig.Is(s.T, err, nil)
	cfg := s.Config()
	cfg.Failure = app.Failure
	member := s.Start(cfg, troupe.Each(func(context.Context, troupe.Record) error { return troupe.Poison(errors.New(failure)) }))
	defer member.Close()
	return rig.Await[telemetry.DeadLettered](member, 1).ID
}

func TestAnEntryThatDoesNotDecryptIsListedSinceAllWouldTakeIt(t *testing.T) {
	s := newShell(t, 1)
	id := s.deadLetter(s.keyed("a"), "secret", "boom")
	s.run("dlq", "list", "-c", s.keyed("b")).exits(0, id, `does not decrypt with the key "k"`)
	s.run("dlq", "show", id, "-c", s.keyed("b")).exits(0, "at offset 0", "does not decrypt")
}

func TestShowEscapesTheErrorEvenOnAPipe(t *testing.T) {
	s := newShell(t, 1)
	config := s.keyed("a")
	id := s.deadLetter(config, "\x1b[1m", "no\x1b[2J\nvalue     other")
	s.run("dlq", "show", id, "-c", config).exits(0, `no\u001b[2J\nvalue other`, "value \x1b[1m")
}

func TestConsumeOpensTheGroupsReplaysWithTheConfigsKeys(t *testing.T) {
	s := newShell(t, 1)
	config := s.keyed("a")
	s.run("dlq", "replay", s.deadLetter(config, "secret", "boom"), "-c", config).exits(0)
	rig.Equal(t, "output", s.run("consume", s.Topic, "-g", s.Group, "-n", "1", "-c", config).exits(0).stdout, "secret\n")
}

func TestAResetTakesEffectOverTheOffsetOfADeletedTopic(t *testing.T) {
	s := newShell(t, 1)
	s.Feed(10)
	s.Commit(s.Group, s.Topic, 0, 3, "troupe/1 n=1 id=6b1f0c5e8a0d4c3f9b2e7a1d5c4f3e2b")
	s.run("groups", "reset", s.Group, "--to", "7", "--execute").exits(0, "sets a start")
	var sink rig.Sink
	s.Start(s.Config(), sink.Handler()).CatchUp()
	rig.Equal(t, "handled", sink.Offsets(0), []int64{7, 8, 9})
}

func TestDevListensOnLoopbackAndKeepsItsDataOnDisk(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	start := func() (*process, string) {
		p := spawn(t, "dev", "--port", "0", "-t", "orders:2", "--data-dir", dir, "--json")
		var ready struct{ Brokers string }
		rig.Is(t, json.Unmarshal([]byte(p.line()), &ready), nil)
		return p, ready.Brokers
	}
	dev, addr := start()
	host, port, _ := net.SplitHostPort(addr)
	rig.Equal(t, "host", host, "127.0.0.1")
	runWith(t, "", "dev", "--port", port).exits(exitFailed, "is taken")
	runWith(t, "", "dev", "--port", "0", "--data-dir", dir).exits(exitFailed, "another 'troupe dev'")
	for sig, code := range map[syscall.Signal]int{syscall.SIGINT: 0, syscall.SIGKILL: -1} {
		runWith(t, fmt.Sprintf("read\nbefore %v", sig), "produce", "orders", "-p", "1", "-b", addr).exits(0)
		runWith(t, "", "consume", "orders", "-g", "g", "-n", "1", "-b", addr).exits(0, "read")
		rig.Equal(t, "exit code", dev.stop(sig), code)
		dev, addr = start()
		rig.Equal(t, "output", runWith(t, "", "consume", "orders", "-g", "g", "-e", "-b", addr).exits(0).stdout, fmt.Sprintf("before %v\n", sig))
	}
}
