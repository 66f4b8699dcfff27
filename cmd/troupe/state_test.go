package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/keyed"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/telemetry"
)

// counting is a keyed actor that counts each key's records.
type counting struct {
	shell
	cfg troupe.Config
	// broken has the records of "bob" fail.
	broken atomic.Bool
}

func countingIn(s shell) *counting {
	c := &counting{shell: s, cfg: s.Config()}
	c.cfg.Logger = zap.NewNop()
	return c
}

var noon = time.Date(2999, 1, 2, 12, 0, 0, 0, time.UTC)

func (c *counting) start() (*keyed.Actors[int], *rig.Member) {
	counts := keyed.New("counts", serde.JSON[int](), keyed.Actor[int]{
		Record: func(_ context.Context, k *keyed.Key[int], _ troupe.Record) error {
			k.State++
			k.SetTimer("at\x1bnoon", noon)
			if c.broken.Load() && string(k.Key) == "bob" {
				return errors.New("no such account")
			}
			return nil
		},
		Timer: func(context.Context, *keyed.Key[int], string) error { return nil },
	})
	return counts, c.Start(c.cfg, counts.Handler())
}

func (c *counting) feed(keys string) {
	c.pipe(strings.Join(strings.Fields(keys), ":\n")+":", "produce", c.Topic, "-K", ":").exits(0)
}

// counts runs the actor until it has caught up, and checks its state.
func (c *counting) counts(want map[string]int) {
	c.T.Helper()
	counts, m := c.start()
	m.CatchUp()
	rig.Is(c.T, m.Commit(c.T.Context()), nil)
	got := map[string]int{}
	for e, err := range counts.Scan(c.T.Context()) {
		rig.Is(c.T, err, nil)
		got[string(e.Key)] = e.State
	}
	m.Close()
	rig.Equal(c.T, "the counts", got, want)
}

// held runs the actor until it is held, and returns the command that the error names.
func (c *counting) held(verb string) []string {
	c.T.Helper()
	_, m := c.start()
	err := rig.Await[telemetry.PartitionHeld](m, 1).Err
	m.Close()
	return c.named(verb, err)
}

func (c *counting) named(verb string, err error) []string {
	c.T.Helper()
	command := regexp.MustCompile("`troupe (state " + verb + " [^`]*)`").FindStringSubmatch(fmt.Sprint(err))
	if command == nil {
		c.T.Fatalf("%s is not named by: %v", verb, err)
	}
	return strings.Fields(strings.ReplaceAll(command[1], `"`, ""))
}

func (c *counting) execute(command []string) ran {
	return c.run(append(slices.Clone(command), "--execute")...)
}

func (c *counting) state(args string) ran {
	return c.run(append(strings.Fields("state "+args), "--group", c.Group, "--actor", "counts")...)
}

func (c *counting) stateTopic() string { return envelope.StateTopic(c.Group, "counts") }

func (c *counting) deleteGroup() {
	client, err := troupe.Connect(c.T.Context(), troupe.Config{Brokers: c.Brokers()})
	rig.Is(c.T, err, nil)
	rig.Is(c.T, errors.Join(client.DeleteGroup(c.T.Context(), c.Group), client.Close(c.T.Context())), nil)
}

func TestStateShowsAKeyAndTheCheckpoints(t *testing.T) {
	c := countingIn(newShell(t, 3))
	file := c.encrypting(&c.cfg)
	c.state("show").exits(exitFailed, "there is no topic")
	c.feed("ann ann")
	c.counts(map[string]int{"ann": 2})
	want := map[string]int{"ann": 2}
	for n := range 200 { // which bury the record of ann
		want[fmt.Sprint(n)] = 1
	}
	c.feed(strings.Trim(fmt.Sprint(rig.Range(0, 200)), "[]"))
	c.counts(want)

	show := func(args ...string) ran {
		return c.run(append([]string{"state", "show", "-c", file, "--actor", "counts"}, args...)...)
	}
	show("--key", "ann").exits(0, `timer 2999-01-02T12:00:00Z at\u001bnoon`, "state 2")
	var view keyView
	rig.Is(t, json.Unmarshal([]byte(show("--key", "ann", "--json").exits(0).stdout), &view), nil)
	rig.Equal(t, "the state", *view.State, "2")
	rig.Equal(t, "the timers", view.Timers, []timerView{{"at\x1bnoon", noon}})
	show("--key", "eve").exits(exitFailed, "no state and no timers")
	c.state("show --key ann").exits(exitFailed, `"k1"`, "dead_letter_keys")
	end := c.Ends(c.Topic)[2]
	show().exits(0, fmt.Sprintf("%s 2 %d 0 %[2]d ok", c.Topic, end))
	c.run("state", "reset", "--to", "latest", "--execute", "-c", file, "--actor", "count").exits(exitFailed, "correct --actor")
}

func TestRewindPutsBackOffsetsThatWereResetOrHaveExpired(t *testing.T) {
	c := countingIn(newShell(t, 2))
	c.feed("ann bob cid dan ann")
	c.counts(map[string]int{"ann": 2, "bob": 1, "cid": 1, "dan": 1})
	c.feed("ann dan")
	c.run("groups", "reset", c.Group, "--to", "earliest", "--execute").exits(0)
	c.state("show").exits(0, "they differ")

	_, m := c.start()
	rewind := c.named("rewind", rig.Await[telemetry.PartitionHeld](m, 1).Err)
	c.execute(rewind).exits(exitFailed, "is live")
	m.Close()
	before := c.Offsets()
	c.run(rewind...).exits(0, "Nothing was changed")
	rig.Equal(t, "the offsets after a plan", c.Offsets(), before)
	c.execute(rewind).exits(0, "Done")
	c.execute(rewind).exits(0, "nothing to change")
	c.counts(map[string]int{"ann": 3, "bob": 1, "cid": 1, "dan": 2})

	c.feed("bob")
	c.deleteGroup()
	c.state("show").exits(0, "the group has no offset")
	c.execute(c.held("rewind")).exits(0, "sets a start")
	c.counts(map[string]int{"ann": 3, "bob": 2, "cid": 1, "dan": 2})
}

// stuck leaves the state with ann's two records, which are past one of bob's that it lacks.
func (c *counting) stuck() {
	c.broken.Store(true)
	c.feed("cid bob ann ann")
	counts, m := c.start()
	rig.Eventually(c.T, "ann has passed bob", func() bool { n, _, _ := counts.Get(c.T.Context(), []byte("ann")); return n == 2 })
	m.Close()
	c.broken.Store(false)
}

func TestRecordsPastAFailingOneCountOnceUnlessTheOffsetMoves(t *testing.T) {
	for verb, want := range map[string]map[string]int{
		"rewind":  {"cid": 1, "bob": 1, "ann": 2},
		"adopt":   {"cid": 2, "bob": 1, "ann": 4},
		"expired": {"cid": 1, "bob": 1, "ann": 2},
	} {
		t.Run(verb, func(t *testing.T) {
			c := countingIn(newShell(t, 1))
			c.stuck()
			c.state("show").exits(0, "0 1 2 1 ok")
			if verb == "expired" {
				c.deleteGroup()
				c.state("adopt --execute").exits(0, "gets the state's")
			} else {
				c.Commit(c.Group, c.Topic, 0, 0, "")
				c.execute(c.held(verb)).exits(0, "Done")
			}
			c.state("adopt --execute").exits(0, "nothing to change")
			c.counts(want)
		})
	}
}

func TestAdoptGoesOnWithoutStateThatIsLostAndWithAnotherFirstTopic(t *testing.T) {
	c := countingIn(newShell(t, 2))
	c.feed("ann bob")
	c.counts(map[string]int{"ann": 1, "bob": 1})
	c.DeleteTopic(c.stateTopic())
	c.feed("ann")
	adopt := c.held("adopt")
	c.state("show").exits(0, "the state is lost")
	c.state("rewind --execute").exits(exitFailed, "is lost")
	c.execute(adopt).exits(0, "goes on without")
	c.counts(map[string]int{"ann": 1})

	c.feed("ann")
	c.cfg.Topics = []string{c.Cluster.Topic(2), c.Topic}
	c.execute(c.held("adopt")).exits(0, "the log is empty")
	c.counts(map[string]int{"ann": 2})
}

func TestAMirrorsStateCanBeAdoptedButNotRewound(t *testing.T) {
	t.Parallel()
	home := countingIn(shell{rig.New(t, testcluster.Fake(t, kfake.ClusterID("home")), 1)})
	home.feed("ann ann bob")
	home.counts(map[string]int{"ann": 2, "bob": 1})

	c := countingIn(shell{rig.New(t, testcluster.Fake(t, kfake.ClusterID("mirror")), 1)})
	c.feed("bob ann") // the mirror began at the third record
	c.CreateTopic(c.stateTopic(), 1, "cleanup.policy=compact")
	for _, r := range home.ReadAll(home.stateTopic()) {
		c.Produce(&kgo.Record{Topic: c.stateTopic(), Key: r.Key, Value: r.Value})
	}
	adopt := c.held("adopt")
	c.state("show").exits(0, "the state topic is a copy")
	c.state("rewind --execute").exits(exitFailed, "another cluster")
	c.state("adopt --execute").exits(exitFailed, "--topic")
	c.execute(adopt).exits(exitFailed, "--missing")
	c.execute(append(adopt, "--missing", "1")).exits(0, "that of --missing")
	c.execute(adopt).exits(0, "nothing to change")
	c.counts(map[string]int{"ann": 3, "bob": 1})
}

func TestResetCountsEachRecordOnceWhereverItWaited(t *testing.T) {
	for name, policy := range map[string]troupe.FailureConfig{
		"parked":   {Attempts: 1, Then: troupe.Park, Backoff: troupe.Backoff{Min: time.Hour, Max: time.Hour}},
		"retrying": {Attempts: 1, RetryDelays: []time.Duration{time.Hour}},
		"replayed": {Attempts: 1, Then: troupe.DeadLetter},
	} {
		t.Run(name, func(t *testing.T) {
			c := countingIn(newShell(t, 1))
			c.cfg.Failure = policy
			c.stuck()
			if name == "replayed" {
				c.run("dlq", "replay", "--all", "-g", c.Group).exits(0, "1")
			}
			c.state("reset --to earliest --execute").exits(0, "repeats 4", c.stateTopic())
			c.state("reset --to latest --execute").exits(0, "has no state", "nothing to change")
			if name == "retrying" {
				c.cfg.Failure.RetryDelays = []time.Duration{time.Millisecond}
				retries := envelope.RetryTopic(c.Group, c.Topic, 1)
				rig.Equal(t, "the retries that wait", c.Committed(c.Group, retries), c.Ends(retries))
			}
			c.counts(map[string]int{"cid": 1, "bob": 1, "ann": 2})
		})
	}
}

func TestResetFollowsATopicThatHasGrown(t *testing.T) {
	c := countingIn(newShell(t, 1))
	c.feed("ann bob")
	c.counts(map[string]int{"ann": 1, "bob": 1})
	c.AddPartitions(c.Topic, 3)
	_, m := c.start()
	reset := c.named("reset", m.Result())
	c.run("check", "-c", configFile(t, fmt.Sprintf("brokers: %s\ngroup: %s\ntopics: %s", c.Brokers()[0], c.Group, c.Topic)), "--actor", "counts").
		exits(exitFailed, "has 3 partitions", "Write on topic "+c.stateTopic(), "transactional id "+c.Group+".troupe.*")
	c.state("adopt --execute").exits(exitFailed, "only 'troupe state reset'")
	c.execute(reset).exits(0)
	c.feed("ann cid dan")
	c.counts(map[string]int{"ann": 1, "cid": 1, "dan": 1})
}

func TestAResetThatIsCutShortHoldsThePartitionUntilItIsRunAgain(t *testing.T) {
	for _, topic := range []string{"state", "parked"} {
		t.Run(topic, func(t *testing.T) {
			t.Parallel()
			c := countingIn(shell{rig.New(t, testcluster.Fake(t), 1)})
			c.cfg.Failure = troupe.FailureConfig{Attempts: 1, Then: troupe.Park}
			c.stuck()
			c.Commit(c.Group, c.Topic, 0, 4, "") // another tool's commit has no mark
			refused := map[string]string{"state": c.stateTopic(), "parked": envelope.ParkedTopic(c.Group, c.Topic)}[topic]
			c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DeleteTopics}, Topic: refused, Err: kerr.TopicAuthorizationFailed, Count: 1})
			c.state("reset --to earliest --execute").exits(exitPartial, "run the command again")
			c.execute(c.held("reset")).exits(0)
			c.counts(map[string]int{"cid": 1, "bob": 1, "ann": 2})
		})
	}
}
