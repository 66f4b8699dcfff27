package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
)

var secretKey = base64.StdEncoding.EncodeToString([]byte(strings.Repeat("k", 32)))

// encrypting has a config encrypt, and returns a file with the same group and key.
func (s shell) encrypting(cfg *troupe.Config) (file string) {
	cfg.Failure.DeadLetterKeyID, cfg.Failure.DeadLetterKeys = "k1", map[string]troupe.Secret{"k1": troupe.NewSecret(secretKey)}
	return configFile(s.T, fmt.Sprintf("brokers: %s\ngroup: %s\ntopics: %s\nfailure: {dead_letter_key_id: k1, dead_letter_keys: {k1: '%s'}}\n", s.Brokers()[0], s.Group, s.Topic, secretKey))
}

func TestParkedKeysAreListedAndOrderedWithAndWithoutAnInstance(t *testing.T) {
	s := newShell(t, 2)
	cfg := s.Config()
	cfg.Failure = troupe.FailureConfig{Then: troupe.Park, Attempts: 1, Backoff: troupe.Backoff{Min: time.Hour, Max: time.Hour}}
	file := s.encrypting(&cfg)
	parked := func(args ...string) ran { return s.run(append([]string{"parked", "-c", file}, args...)...) }
	keyless := func(args ...string) ran { return s.run(append([]string{"parked", "-g", s.Group}, args...)...) }
	id := func(offset int) string { return fmt.Sprintf("%s/1/%d", s.Topic, offset) }
	parked("list").exits(exitFailed, "no parked topic")

	s.pipe("ann:a0\nbob:b0\n\x1b\xff:c0\nann:a1\nbob:b1\nann:a2", "produce", s.Topic, "-K", ":", "-p", "1").exits(0)
	var fixed atomic.Bool
	var handled rig.Log[string]
	handler := troupe.Each(func(_ context.Context, r troupe.Record) error {
		if !fixed.Load() {
			return errors.New("no\x1b[2J such account")
		}
		handled.Add(string(r.Value))
		return nil
	})
	member := s.Start(cfg, handler)
	member.CatchUp()
	member.Close()

	listing := parked("list").exits(0, id(0)+" - 3", id(1)+" - 2", `no\u001b[2J such account`).stdout
	rig.Equal(t, "a key that was not asked for", strings.Contains(listing+parked("list", "--json").stdout, "ann"), false)
	parked("list", "--show-keys").exits(0, id(0)+" ann 3", id(2)+` \u001b\xff 1`)
	var row parkedRow
	rig.Is(t, json.Unmarshal([]byte(parked("list", "--json", "--show-keys", "--key", "\x1b\xff").exits(0).stdout), &row), nil)
	rig.Equal(t, "id and key", []string{row.ID, string(row.KeyBase64)}, []string{id(2), "\x1b\xff"})
	keyless("list").exits(0, id(0)+" - 3", `"k1"`)
	keyless("skip", "--key", "ann").exits(exitFailed, "--key cannot be compared", "dead_letter_keys")
	parked("skip", "--key", "eve").exits(exitFailed, "not parked")
	parked("skip", id(1), id(9)).exits(exitFailed, "nothing was ordered")

	keyless("dead-letter", id(0), "--all-records").exits(0, "dead_letter 3 records")
	parked("skip", id(2), "--wait", "100ms").exits(exitPartial, "stays stored", "is an instance running?")
	parked("list").exits(0, "1 dead_letter 3 no", "1 - no", "1 skip 1 no")

	fixed.Store(true)
	member = s.Start(cfg, handler)
	parked("try", "--key", "bob", "--wait", "1m").exits(0, "Carried out")
	rig.Eventually(t, "nothing is parked", func() bool { return parked("list", "--json").exits(0).stdout == "" })
	member.Close()
	rig.Equal(t, "handled", handled.All(), []string{"b0", "b1"})
	rig.Equal(t, "dead letters", strings.Count(s.run("dlq", "list", "--json", "-c", file, "--key", "ann").exits(0).stdout, "\n"), 3)
}

func TestDeadLettersAreChosenByKeyErrorTimeAndGroup(t *testing.T) {
	s := newShell(t, 1)
	cfg := s.Config()
	cfg.Failure.Then = troupe.DeadLetter
	file := s.encrypting(&cfg)
	s.pipe("ann:timeout\nbob:timeout\nann:refused", "produce", s.Topic, "-K", ":").exits(0)
	member := s.Start(cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
		return troupe.Poison(fmt.Errorf("the call ended with %s", r.Value))
	}))
	member.CatchUp()
	member.Close()
	dlq := func(args string) ran { return s.run(append(strings.Fields("dlq "+args), "-c", file)...) }
	for flags, want := range map[string]int{
		"--key ann": 2, "--key an": 0, "--error timeout": 2, "--key ann --error timeout": 1,
		"--since 1h": 3, "--until 1h": 0, "--since 2999-01-01T00:00:00Z": 0, "--until 2999-01-01T00:00:00Z": 3,
	} {
		rig.Equal(t, flags, strings.Count(dlq("list --json "+flags).exits(0).stdout, "\n"), want)
	}
	s.run("dlq", "list", "-g", s.Group, "--key", "ann").exits(exitFailed, "dead_letter_keys", "3 records")
	s.run("dlq", "resolve", "--all", "-g", s.Group, "--error", "timeout").exits(exitFailed, "Resolved 0", "3 left open")
	s.run("dlq", "resolve", "--all", "-g", s.Group, "--key", "").exits(exitUsage, "--key is empty")
	dlq("resolve --all --error timeout").exits(0, "Resolved 2")

	var left entryRow
	rig.Is(t, json.Unmarshal([]byte(dlq("list --json").exits(0).stdout), &left), nil)
	show := "show " + left.ID + " --dlq-topic " + envelope.DeadLetterTopic(s.Group)
	dlq(show).exits(0, "value refused")
	dlq(show+" --group other").exits(exitFailed, `no open entry of the group "other"`)
}
