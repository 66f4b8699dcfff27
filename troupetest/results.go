package troupetest

import (
	"errors"
	"slices"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/deadletter"
)

// Committed returns the group's offset in each partition of a topic: the next to read, or -1 if it has none.
func (c *Consumer) Committed(topic string) []int64 {
	c.k.t.Helper()
	if c.cfg.Commit.Store != nil {
		c.k.must("reading offsets", errors.New("this consumer keeps them in Commit.Store; look there"))
	}
	partitions, err := c.k.client.Partitions(c.k.t.Context(), topic)
	c.k.must("reading offsets", err)
	offsets := slices.Repeat([]int64{-1}, len(partitions))
	if group := c.k.broker.GroupInfo(c.cfg.Group); group != nil {
		for partition, commit := range group.Commits[topic] {
			offsets[partition] = commit.Offset
		}
	}
	return offsets
}

// AssertCommitted fails the test unless Committed gives these offsets, one for each partition.
func (c *Consumer) AssertCommitted(topic string, want ...int64) {
	c.k.t.Helper()
	if got := c.Committed(topic); !slices.Equal(got, want) {
		c.k.t.Errorf("group %s has committed %v in %s, want %v", c.cfg.Group, got, topic, want)
	}
}

// withStore does nothing if there is no dead-letter topic yet.
func (c *Consumer) withStore(use func(*deadletter.Store, deadletter.Filter)) {
	c.k.t.Helper()
	cfg := c.k.Config(troupe.Config{Group: c.cfg.Group, Failure: c.cfg.Failure, Producer: c.cfg.Producer})
	if cfg.Failure.DeadLetterSink != nil {
		c.k.must("reading dead letters", errors.New("this consumer gives them to Failure.DeadLetterSink; look there"))
	}
	store, err := deadletter.Open(c.k.t.Context(), cfg, deadletter.Options{})
	c.k.must("reading dead letters", err)
	defer func() { _ = store.Close(c.k.t.Context()) }() // whatever it sent has been waited for
	if c.k.broker.TopicInfo(store.Topic()) != nil {
		use(store, deadletter.Filter{Group: c.cfg.Group})
	}
}

// DeadLetters returns the group's open dead letters, in the order that they were written.
func (c *Consumer) DeadLetters() (entries []troupe.DeadLetterEntry) {
	c.k.t.Helper()
	c.withStore(func(store *deadletter.Store, own deadletter.Filter) {
		for e, err := range store.Entries(c.k.t.Context(), own) {
			c.k.must("reading dead letters", err)
			entries = append(entries, e)
		}
	})
	return entries
}

// AssertDeadLetters fails the test unless DeadLetters has exactly these values, in any order.
func (c *Consumer) AssertDeadLetters(want ...string) {
	c.k.t.Helper()
	var got, causes []string
	for _, e := range c.DeadLetters() {
		got, causes = append(got, string(e.Value)), append(causes, e.Error)
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		c.k.t.Errorf("the dead letters are %q, want %q; their errors are %q", got, want, causes)
	}
}

// Replay gives the group its dead letters again, as `troupe dlq replay --all` does. WaitHandled waits for them.
func (c *Consumer) Replay() {
	c.k.t.Helper()
	c.withStore(func(store *deadletter.Store, own deadletter.Filter) {
		_, err := store.Replay(c.k.t.Context(), own)
		c.k.must("replaying", err)
	})
}
