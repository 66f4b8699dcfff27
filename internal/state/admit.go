package state

import (
	"context"
	"fmt"
	"strings"

	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
)

// Start is where the group would have one of a table's inputs begin.
type Start struct {
	Topic   string
	TopicID kafka.TopicID
	Offset  int64
	// Committed says that the offset is the group's own, and WithState that a keyed actor committed it.
	Committed, WithState bool
}

// Admit waits until an input may start, and reports false if it may not in this ownership. For the partition that the
// group has assigned it restores the table. The others wait until that one is attached.
func (t *Table) Admit(s Start) bool {
	if s.Topic != t.Topic {
		select {
		case <-t.ready:
		case <-t.life.Done():
			return false
		}
	} else if err := t.load(); err != nil {
		if t.life.Err() == nil {
			t.tables.cfg.Fail(err)
		}
		return false
	}
	err := t.refusal(s)
	if err != nil {
		t.hold(s.Topic, err, 1)
		if s.Topic == t.Topic {
			close(t.held)
		}
	}
	return err == nil
}

func (t *Table) load() error {
	select {
	case <-t.predecessor:
	case <-t.life.Done():
	}
	t.mu.Lock()
	if t.closed {
		t.mu.Unlock()
		return context.Canceled
	}
	t.replica.users.Add(1)
	t.mu.Unlock()
	defer t.replica.users.Done()
	return <-supervisor.Contain(func() error {
		checkpoint, err := t.restore(t.life)
		if err == nil {
			t.resume(checkpoint)
			t.tables.learn(t.placements.load())
		}
		return err
	})
}

// Command returns, for an error's text, the use of `troupe state` that does something to the table's actor.
func (t *Table) Command(verb string) string { return t.tables.cfg.command(verb) }

func (c *Config) command(verb string) string {
	return fmt.Sprintf("`troupe state %s --group %q --actor %q --topic %s`", verb, c.Group, c.Actor.Name, strings.Join(c.Topics, ","))
}

// refusal returns why records would count twice or not at all, if an input began at a start.
func (t *Table) refusal(s Start) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	settle := func(cause, remedy string) error {
		return fmt.Errorf("%s. Stop the group, and run %s, or %s to start again with no state", cause, remedy, t.Command("reset --to earliest"))
	}
	rewind, adopt := t.Command("rewind")+" to put its offsets back where the state is", t.Command("adopt")+" to go on from its offsets"
	c, in := t.restored, t.input(s.Topic)
	switch {
	case c == nil && s.WithState:
		return settle(fmt.Sprintf("the group's offset was committed with state, and topic %q has none: it was deleted, was not mirrored, or the actor has another name", t.topic.name), adopt)
	case c == nil:
	case c.Log.Differs(t.topic.log):
		return settle(fmt.Sprintf("topic %q is a copy, or was deleted while in use, so its state may not match the group's offsets", t.topic.name), adopt)
	case c.Positions[0].Topic != t.Topic:
		return settle(fmt.Sprintf("the state was kept with %q as the first of topics, and members that differ in that would both change it", c.Positions[0].Topic),
			t.Command("adopt")+" to have the new order")
	case in == nil, in.position.Offset < 0, storedID(in.id).Differs(storedID(s.TopicID)), s.Offset == in.position.Offset:
	case !s.Committed:
		return settle(fmt.Sprintf("the state includes the records before offset %d, and the group has no offset: it has expired, or was deleted", in.position.Offset), rewind)
	default:
		return settle(fmt.Sprintf("the state includes the records before offset %d, and the group's offset is %d", in.position.Offset, s.Offset), rewind+", "+adopt)
	}
	return nil
}
