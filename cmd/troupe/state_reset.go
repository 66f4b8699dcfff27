package main

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/state"
	"github.com/troupe-go/troupe/kafka"
)

func (f *stateFlags) resetCommand() *cobra.Command {
	var to position
	cmd := &cobra.Command{
		Use:   "reset --to POSITION",
		Short: "Delete the state and its timers, and start again from a position",
		Long: `Delete the state and its timers, and start again from a position. The new state has
exactly the records from there on. So the records that are parked, or wait in a retry
or replay topic, are dropped. Dead letters stay, and so does the actor's output.

` + positionHelp,
	}
	to.register(cmd, "to", "where the group is to read next")
	_ = cmd.MarkFlagRequired("to")
	return f.planned(cmd, func(ctx context.Context, a *keyedActor, plan *statePlan) error { return planReset(ctx, a, plan, &to) })
}

// planReset commits the new offsets twice. The first commit is marked as made with state, so that a consumer is held
// if the plan stops before its end. Only an offset that has not moved lets it go on, and then only while the state is whole.
func planReset(ctx context.Context, a *keyedActor, plan *statePlan, to *position) error {
	if a.partitions(a.stateTopic) == 0 && len(a.lostState()) == 0 { // it may be another group, whose parked records are owed
		plan.notef("Group %q has no state, and no offset that was committed with any. 'troupe groups reset' moves its offsets.", a.group)
		return nil
	}
	sources := a.sources()
	if len(sources) == 0 {
		return usagef("group %q has no offsets and no checkpoint; name the actor's topics with --topic", a.group)
	}
	queues, parked := a.ownTopics(sources)
	marked, unmarked := commits{}, commits{}
	move := func(topics []string, to *position, note string) error {
		if len(topics) == 0 {
			return nil
		}
		partitions, err := a.partitionsOf(ctx, topics, nil)
		if err != nil {
			return err
		}
		targets, err := to.resolve(ctx, a.session, partitions)
		for tp, offset := range targets {
			marked[tp], unmarked[tp] = a.commitAt(tp, offset, state.AnyPlacement), a.commitAt(tp, offset, 0)
			plan.move(tp, a.groupOffset(tp), offset, note)
		}
		return err
	}
	if err := errors.Join(move(sources, to, ""), move(queues, &position{origin: troupe.Latest}, "what waits here is dropped")); err != nil {
		return err
	}
	plan.commit(a, marked)
	if a.partitions(a.stateTopic) > 0 {
		plan.delete(a, a.stateTopic, "every key's state and timers")
	}
	for _, topic := range parked {
		plan.delete(a, topic, "its parked records")
	}
	plan.commit(a, unmarked)
	plan.notef("Dead letters stay. Records that are read again repeat their output.")
	return nil
}

func (p *statePlan) delete(a *keyedActor, topic, contents string) {
	p.notef("It deletes topic %q, with %s. A consumer that needs the topic creates it anew.", topic, contents)
	p.steps = append(p.steps, func(ctx context.Context) error {
		if err := a.DeleteTopic(ctx, topic); err != nil && !errors.Is(err, kafka.UnknownTopicOrPartition) {
			return err
		}
		return nil
	})
}

// sources lists the topics that are configured, or else those that the state or the group has offsets in.
func (a *keyedActor) sources() []string {
	if len(a.topics) > 0 {
		return a.topics
	}
	known := map[string]bool{}
	for tp := range a.commits {
		known[tp.Topic] = true
	}
	for _, c := range a.checkpoints {
		for i := 0; c != nil && i < len(c.Positions); i++ {
			known[c.Positions[i].Topic] = true
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(known)), func(topic string) bool { return a.partitions(topic) == 0 || envelope.Reserved(topic) })
}

// ownTopics lists those of the sources' topics that exist: for retries and replays, and for parked records.
func (a *keyedActor) ownTopics(sources []string) (queues, parked []string) {
	add := func(to *[]string, usual string) {
		if name := envelope.SpellingIn(a.cluster.Topics, usual); a.partitions(name) > 0 && !slices.Contains(*to, name) {
			*to = append(*to, name)
		}
	}
	for _, source := range sources {
		add(&parked, envelope.ParkedTopic(a.group, source))
		add(&queues, envelope.ReplayTopic(a.group, source))
		for n := range envelope.MaxRetryTopics {
			add(&queues, envelope.RetryTopic(a.group, source, n+1))
		}
	}
	return queues, parked
}
