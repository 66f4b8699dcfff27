package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/state"
	"github.com/troupe-go/troupe/kafka"
)

func (f *stateFlags) adoptCommand() *cobra.Command {
	var missing position
	cmd := &cobra.Command{
		Use:   "adopt",
		Short: "Go on from the group's offsets, with the state that there is",
		Long: `Go on from the group's offsets, with the state that there is. FROM is the state's
offset, and TO the group's. The records between them count twice, or not at all.

Where the group has no offset, it gets the state's. If that is of another cluster
or topic, --missing has to say where to go on.

` + positionHelp,
	}
	missing.register(cmd, "missing", "where to go on, if neither the group nor the state has an offset here")
	return f.planned(cmd, func(ctx context.Context, a *keyedActor, plan *statePlan) error {
		return (&adoption{a, plan, &missing, commits{}}).make(ctx)
	})
}

// adoption makes the plan of adopt.
type adoption struct {
	*keyedActor
	plan    *statePlan
	missing *position
	next    commits
}

func (a *adoption) make(ctx context.Context) error {
	var writes []func(context.Context) error
	for n, old := range a.checkpoints {
		if old == nil {
			continue
		}
		c, err := a.checkpoint(ctx, int32(n), old)
		if err != nil {
			return err
		} else if c == nil {
			continue
		}
		writes = append(writes, func(ctx context.Context) error {
			_, err := a.SendSync(ctx, troupe.To(a.stateTopic).Partition(int32(n)), c.Message())
			return err
		})
	}
	for _, tp := range a.lostState() {
		a.next[tp] = a.unmarked(tp)
		a.plan.move(tp, nil, a.next[tp].Offset, "its state is lost, and it goes on without")
	}
	// Nothing fences a checkpoint that is written from here. So the commit comes first, and proves that the group is still empty.
	a.plan.commit(a.keyedActor, a.next)
	a.plan.steps = append(a.plan.steps, writes...)
	return nil
}

// checkpoint returns the one that is to replace a partition's, or nil if that fits as it is.
func (a *adoption) checkpoint(ctx context.Context, partition int32, old *state.Checkpoint) (*state.Checkpoint, error) {
	topics, err := a.inputs(partition, old)
	if err != nil {
		return nil, err
	}
	c := &state.Checkpoint{Log: state.LogOf(&a.cluster, a.stateTopic), Placements: old.Placements, Owners: old.Owners}
	changed := false
	for i, topic := range topics {
		tp := troupe.TopicPartition{Topic: topic, Partition: partition}
		p := state.Position{Topic: topic, TopicID: state.LogOf(&a.cluster, topic).Topic, LeaderEpoch: kafka.NoEpoch, AheadEpoch: kafka.NoEpoch}
		var was state.Position
		var from *int64
		if j := slices.IndexFunc(old.Positions, func(p state.Position) bool { return p.Topic == topic }); j >= 0 && a.applies(old, old.Positions[j]) {
			was, from = old.Positions[j], &old.Positions[j].Offset
		}
		var note string
		p.Offset, note, err = a.offset(ctx, tp, from)
		if err != nil {
			return nil, err
		}
		stays := from != nil && *from == p.Offset
		if stays {
			p = was
		} else if ahead := was.CountAhead(); ahead > 0 {
			note = fmt.Sprintf("the state also has %s past FROM, which it forgets", counted(ahead, "offset"))
		}
		c.Positions = append(c.Positions, p)
		if i == 0 && topic != old.Positions[0].Topic {
			note = cmp.Or(note, "it becomes the first topic")
		}
		if !stays || note != "" || a.isForeign(old) {
			changed, a.next[tp] = true, a.commitAt(tp, p.Offset, cmp.Or(c.Placements, state.AnyPlacement))
			a.plan.move(tp, from, p.Offset, note)
		}
	}
	if !changed {
		return nil, nil
	}
	return c, nil
}

// inputs lists the topics of a partition's next checkpoint: those that are configured, and then those of the last that remain.
func (a *adoption) inputs(partition int32, old *state.Checkpoint) (topics []string, _ error) {
	configured := a.topics
	if len(configured) == 0 {
		configured = []string{old.Positions[0].Topic}
	}
	for _, topic := range configured {
		if n := a.partitions(topic); n == 0 {
			return nil, fmt.Errorf("there is no topic %q; name the actor's topics with --topic", topic)
		} else if n != a.partitions(a.stateTopic) {
			return nil, fmt.Errorf("topic %q has %s, and the state has %d, so keys are not where their state is; only 'troupe state reset' mends that",
				topic, counted(n, "partition"), a.partitions(a.stateTopic))
		} else if !slices.Contains(topics, topic) {
			topics = append(topics, topic)
		}
	}
	for _, p := range old.Positions {
		if a.exists(troupe.TopicPartition{Topic: p.Topic, Partition: partition}) && !slices.Contains(topics, p.Topic) {
			topics = append(topics, p.Topic)
		}
	}
	return topics, nil
}

// offset returns where a partition goes on, and why if that is not at the group's offset. ofState may be nil.
func (a *adoption) offset(ctx context.Context, tp troupe.TopicPartition, ofState *int64) (offset int64, why string, _ error) {
	if ofGroup := a.groupOffset(tp); ofGroup != nil {
		return *ofGroup, "", nil
	} else if ofState != nil {
		return *ofState, "the group has no offset, and gets the state's", nil
	}
	starts, ends, err := a.bounds(ctx, []troupe.TopicPartition{tp})
	switch {
	case err != nil:
		return 0, "", err
	case a.provenance(tp) == committer.DeletedLog:
		return starts[tp], "the topic was created again, and is read from its start", nil
	case starts[tp] == ends[tp]:
		return starts[tp], "the group has no offset, and the log is empty", nil
	case a.missing.text == "":
		return 0, "", fmt.Errorf("neither the group nor the state has an offset for %v as it is here; "+
			"say where to go on with --missing, or set each offset with 'troupe groups reset'", tp)
	}
	found, err := a.missing.resolve(ctx, a.session, []troupe.TopicPartition{tp})
	return found[tp], "the group has no offset, and gets that of --missing", err
}
