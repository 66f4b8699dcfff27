package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/kafka"
)

type resetFlags struct {
	to         position
	topics     []string
	partitions []int32
	execute    bool
}

func resetCommand(g *globals) *cobra.Command {
	var f resetFlags
	cmd := &cobra.Command{
		Use:   "reset [GROUP] --to POSITION",
		Short: "Move a stopped group's offsets, showing the plan first",
		Long: `Show how a group's offsets would move, and with --execute, move them.
A group that has members is refused. With no GROUP, it is the config's.

` + positionHelp,
		Example: `  troupe groups reset billing --to 2h
  troupe groups reset billing --topic orders --partition 3 --to 1235 --execute`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: g.completing(groupNames),
		RunE:              g.connected(f.run),
	}
	f.to.register(cmd, "to", "where the group is to read next")
	cmd.Flags().StringSliceVarP(&f.topics, "topic", "t", nil, "move only these `topics` (default: all that it has offsets in, but retry and replay topics)")
	cmd.Flags().Int32SliceVarP(&f.partitions, "partition", "p", nil, "move only these partition `numbers`")
	cmd.Flags().BoolVar(&f.execute, "execute", false, "carry the plan out")
	_ = cmd.MarkFlagRequired("to")
	_ = cmd.RegisterFlagCompletionFunc("topic", g.completing(topicNames))
	return cmd
}

type moveRow struct {
	troupe.TopicPartition
	From *int64 `json:"from"`
	To   int64  `json:"to"`
}

func (r moveRow) cells() []any {
	effect := "none"
	switch {
	case r.From == nil:
		effect = "sets a start"
	case r.To < *r.From:
		effect = fmt.Sprintf("repeats %d", *r.From-r.To)
	case r.To > *r.From:
		effect = fmt.Sprintf("skips %d", r.To-*r.From)
	}
	return []any{r.Topic, r.Partition, r.From, r.To, effect}
}

func (f *resetFlags) run(ctx context.Context, s *session, args []string) error {
	name, err := s.groupNamed(args)
	if err != nil {
		return err
	}
	if err := s.requireStopped(ctx, name); err != nil {
		return err
	}
	plan, next, err := f.plan(ctx, s, name)
	if err != nil {
		return err
	} else if err := table(s.output, "TOPIC PARTITION FROM TO EFFECT", plan); err != nil {
		return err
	}
	for _, offset := range next {
		if stamp, _ := committer.ParseStamp(offset.Metadata); stamp.State.Placements != 0 {
			s.notef("The group has a keyed actor, whose state stays as it is. Partitions that move are held until 'troupe state' settles them.")
			break
		}
	}
	if !f.execute {
		s.notef(notExecuted)
		return nil
	}
	err = s.CommitOffsets(ctx, name, next)
	if refused, ok := errors.AsType[*troupe.OffsetsError](err); ok {
		return partial(int64(len(next)-len(refused.Partitions)), err)
	} else if err == nil {
		s.notef("Reset %s of group %q.", counted(len(next), "partition"), name)
	}
	return err
}

const notExecuted = "Nothing was changed. Add --execute to carry this plan out."

// requireStopped fails if a group has members. The coordinator refuses a commit too, if one joins after this.
func (s *session) requireStopped(ctx context.Context, name string) error {
	group, err := s.DescribeGroup(ctx, name)
	switch {
	case err != nil && !errors.Is(err, kafka.GroupIDNotFound):
		return err
	case err != nil && s.shares() && name == s.app.Group:
		return fmt.Errorf("share group %q has never run, and offsets would make a consumer group of that name; start and stop it first", name)
	case len(group.Members) > 0:
		return fmt.Errorf("group %q is live, with %s that would overwrite the offsets; stop it first ('troupe groups show' names the hosts)",
			name, counted(len(group.Members), "member"))
	}
	return nil
}

func (f *resetFlags) plan(ctx context.Context, s *session, group string) ([]moveRow, map[troupe.TopicPartition]troupe.Offset, error) {
	committed, err := s.CommittedOffsets(ctx, group)
	if err != nil {
		return nil, nil, err
	}
	topics, stamps := f.topics, map[string]string{}
	for tp, offset := range committed {
		// Moving a retry or replay topic would drop or repeat what waits there, so it has to be named.
		stamps[tp.Topic] = committer.WithoutMap(offset.Metadata)
		if len(f.topics) == 0 && !envelope.Reserved(tp.Topic) {
			topics = append(topics, tp.Topic)
		}
	}
	if len(topics) == 0 {
		return nil, nil, fmt.Errorf("group %q has no offsets; check its name with 'troupe groups', or give it some with --topic", group)
	}
	partitions, err := s.partitionsOf(ctx, topics, f.partitions)
	if err != nil {
		return nil, nil, err
	}
	targets, err := f.to.resolve(ctx, s, partitions)
	if err != nil {
		return nil, nil, err
	}
	cluster, err := s.Metadata(ctx, slices.Compact(slices.Sorted(slices.Values(topics)))...)
	if err != nil {
		return nil, nil, err
	}
	plan, next := make([]moveRow, len(partitions)), map[troupe.TopicPartition]troupe.Offset{}
	for i, tp := range partitions {
		plan[i] = moveRow{TopicPartition: tp, To: targets[tp]}
		old, had := committed[tp]
		// The metadata is how the group tells a partition that was added later, so it is kept. Its finished offsets are not.
		old.Metadata = committer.WithoutMap(old.Metadata)
		offset := troupe.OffsetAt(targets[tp])
		offset.Metadata = restamped(cmp.Or(old.Metadata, stamps[tp.Topic]), &cluster, tp.Topic)
		next[tp] = offset
		if had && (old.Metadata == "" || old.Metadata == offset.Metadata) {
			plan[i].From = &old.Offset
		}
	}
	return plan, next, nil
}

// restamped moves metadata that names a deleted topic to the present one, or no consumer would use its offset.
func restamped(metadata string, cluster *kafka.ClusterMetadata, topic string) string {
	stamp, ours := committer.ParseStamp(metadata)
	if !ours || stamp.Provenance(cluster, topic).Usable() {
		return metadata
	}
	return strings.Replace(metadata, stamp.String(), stamp.For(cluster.Topics[topic].ID).In(cluster.ClusterID, topic).String(), 1)
}
