package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/state"
)

func (f *stateFlags) rewindCommand() *cobra.Command {
	return f.planned(&cobra.Command{
		Use:   "rewind",
		Short: "Put the group's offsets back where its state is",
		Long: `Put the group's offsets back where its state is, in its retry and replay topics too.
Each record then still counts exactly once. FROM is the group's offset, and TO the state's.`,
	}, planRewind)
}

func planRewind(ctx context.Context, a *keyedActor, plan *statePlan) error {
	if err := a.requireStateTopic(); err != nil {
		return err
	}
	next := commits{}
	for n, c := range a.checkpoints {
		if c == nil {
			continue
		} else if a.isForeign(c) {
			return fmt.Errorf("partition %d of %q was written in another cluster, or to another topic, so its offsets say nothing of the records here; "+
				"use 'troupe state adopt' or 'troupe state reset'", n, a.stateTopic)
		}
		for _, p := range c.Positions {
			tp := troupe.TopicPartition{Topic: p.Topic, Partition: int32(n)}
			if from := a.groupOffset(tp); a.applies(c, p) && (from == nil || *from != p.Offset) {
				commit := a.commitAt(tp, p.Offset, cmp.Or(c.Placements, state.AnyPlacement))
				commit.LeaderEpoch = p.LeaderEpoch
				next[tp] = commit
			}
		}
	}
	if lost := a.lostState(); len(lost) > 0 {
		return fmt.Errorf("the state of %v is lost, so there is nowhere to go back to; use 'troupe state adopt' or 'troupe state reset'", lost[0])
	} else if len(next) == 0 {
		return nil
	}
	starts, err := a.Offsets(ctx, troupe.Earliest, slices.Collect(maps.Keys(next))...)
	if err != nil {
		return err
	}
	for tp, commit := range next {
		note := ""
		if gone := starts[tp] - commit.Offset; gone > 0 {
			note = fmt.Sprintf("the log has lost %s since, which the state will lack", counted(gone, "offset"))
		}
		plan.move(tp, a.groupOffset(tp), commit.Offset, note)
	}
	plan.notef("The state has the records before TO. Any later ones that it has too are passed over, so none counts twice.")
	plan.commit(a, next)
	return nil
}
