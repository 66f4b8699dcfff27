package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/coordinator/assignor"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/state"
	"github.com/troupe-go/troupe/kafka"
)

// stateFlags say which keyed actor a command is about.
type stateFlags struct {
	*globals
	group, actor string
	topics       []string
}

func stateCommand(g *globals) *cobra.Command {
	f := &stateFlags{globals: g}
	cmd := &cobra.Command{
		Use:   "state",
		Short: "Show a keyed actor's state, and settle offsets that do not match it",
		Long: `Show a keyed actor's state, and settle offsets that do not match it. It works on
the state topic, and needs no running instance. rewind, adopt and reset refuse a
group that has members, and change nothing without --execute. If one of them is
interrupted, run it again.`,
		Example: `  troupe state show --actor totals --config troupe.yaml
  troupe state show --actor totals --key ann --config troupe.yaml
  troupe state rewind --group billing --actor totals --execute --brokers localhost:9092`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usagef("choose from 'troupe state' show, rewind, adopt and reset")
		},
	}
	flags := cmd.PersistentFlags()
	flags.StringVarP(&f.group, "group", "g", "", "the `group` that runs the actor (default: the config's)")
	flags.StringVarP(&f.actor, "actor", "a", "", "the `name` that was given to keyed.New")
	flags.StringSliceVarP(&f.topics, "topic", "t", nil, "the actor's `topics`, in their order (default: the config's, or else those that it last ran with)")
	_ = cmd.RegisterFlagCompletionFunc("group", g.completing(groupNames))
	_ = cmd.RegisterFlagCompletionFunc("topic", g.completing(topicNames))
	cmd.AddCommand(f.showCommand(), f.rewindCommand(), f.adoptCommand(), f.resetCommand())
	return cmd
}

// keyedActor is what the cluster has of one.
type keyedActor struct {
	*session
	group, name string
	// topics are those of the flag or the config. There may be none.
	topics  []string
	cluster troupe.ClusterMetadata
	// stateTopic may not exist.
	stateTopic string

	// These two are set by load. A partition that has no checkpoint has nil.
	commits     map[troupe.TopicPartition]troupe.Offset
	checkpoints []*state.Checkpoint
}

// withActor makes a command's RunE.
func (f *stateFlags) withActor(run func(context.Context, *keyedActor) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		app, err := f.load(f.group)
		if err != nil {
			return err
		}
		a := &keyedActor{group: cmp.Or(f.group, app.Group), name: f.actor, topics: f.topics}
		if a.group == "" {
			return usagef("name the group with --group, or in the config")
		}
		if a.name == "" {
			return usagef("name the keyed actor with --actor")
		}
		if len(a.topics) == 0 && (app.Group == "" || app.Group == a.group) {
			a.topics = app.Topics
		}
		// What an aborted transaction wrote is not state. A checkpoint needs all replicas, and may safely be written twice.
		app.Isolation, app.Producer = troupe.ReadCommitted, troupe.ProducerConfig{Acks: troupe.AcksAll, Idempotent: troupe.NotIdempotent}
		a.session, err = f.connectAs(cmd.Context(), app)
		if err != nil {
			return err
		}
		defer a.close()
		if err := a.locate(cmd.Context()); err != nil {
			return err
		}
		return run(cmd.Context(), a)
	}
}

func (a *keyedActor) locate(ctx context.Context) (err error) {
	var view troupe.ClusterMetadata
	a.stateTopic, view, err = envelope.Topics{Admin: a.Client}.Locate(ctx, envelope.StateTopic(a.group, a.name))
	if err != nil {
		return err
	}
	// A topic that is hidden from this user must not be taken for one that is gone.
	if err := view.Topics[a.stateTopic].Err; err != nil && !errors.Is(err, kafka.UnknownTopicOrPartition) {
		return fmt.Errorf("topic %q: %w", a.stateTopic, err)
	}
	a.cluster, err = a.Metadata(ctx)
	if err != nil || a.partitions(a.stateTopic) > 0 {
		return err
	}
	for _, topic := range slices.Sorted(maps.Keys(a.cluster.Topics)) {
		if envelope.IsStateOf(a.group, topic) {
			return fmt.Errorf("there is no topic %q, and the group has state in %q; correct --actor, or if that state is of no use, delete its topic", a.stateTopic, topic)
		}
	}
	return nil
}

// partitions is zero for a topic that does not exist.
func (a *keyedActor) partitions(topic string) int32 {
	return int32(len(a.cluster.Topics[topic].Partitions)) //nolint:gosec // Kafka counts partitions in an int32.
}

func (a *keyedActor) exists(tp troupe.TopicPartition) bool {
	return tp.Partition < a.partitions(tp.Topic)
}

func (a *keyedActor) requireStateTopic() error {
	if a.partitions(a.stateTopic) == 0 {
		return fmt.Errorf("there is no topic %q: either it was deleted, the actor has never run, or --group or --actor is wrong", a.stateTopic)
	}
	return nil
}

// load reads the offsets first, as a consumer does. That waits for a transaction which could still commit.
func (a *keyedActor) load(ctx context.Context) (err error) {
	a.commits, err = a.CommittedOffsets(ctx, a.group)
	a.checkpoints = make([]*state.Checkpoint, a.partitions(a.stateTopic))
	for n := int32(0); n < a.partitions(a.stateTopic) && err == nil; n++ {
		var r *troupe.Record
		r, err = a.lastRecord(ctx, n, state.IsCheckpoint)
		if r != nil {
			a.checkpoints[n], err = state.CheckpointOf(r)
		}
		if err != nil {
			err = fmt.Errorf("reading partition %d of %q: %w", n, a.stateTopic, err)
		}
	}
	return err
}

// lastRecord returns the last that matches in a partition of the state topic, or nil. It reads ever longer ends of the log.
func (a *keyedActor) lastRecord(ctx context.Context, partition int32, matches func(*troupe.Record) bool) (last *troupe.Record, _ error) {
	tp := troupe.TopicPartition{Topic: a.stateTopic, Partition: partition}
	starts, ends, err := a.bounds(ctx, []troupe.TopicPartition{tp})
	if err != nil {
		return nil, err
	}
	for length, from := int64(16), int64(-1); last == nil && from != starts[tp]; length *= 64 {
		from = max(starts[tp], ends[tp]-length)
		for r, err := range a.Stream(ctx, tp, troupe.StreamOptions{Offset: &from, ToEnd: true}) {
			if err != nil {
				return nil, err
			} else if matches(&r) {
				last = new(r)
			}
		}
	}
	return last, nil
}

// isForeign reports whether a checkpoint was written to another topic than the one that it is in.
func (a *keyedActor) isForeign(c *state.Checkpoint) bool {
	return c.Log.Differs(state.LogOf(&a.cluster, a.stateTopic))
}

// applies reports whether a position's offsets are those of the topic that now has its name.
func (a *keyedActor) applies(c *state.Checkpoint, p state.Position) bool {
	now := state.LogOf(&a.cluster, p.Topic)
	return a.partitions(p.Topic) > 0 && !now.Differs(state.Log{Cluster: c.Log.Cluster, Topic: p.TopicID})
}

func (a *keyedActor) provenance(tp troupe.TopicPartition) committer.Provenance {
	stamp, _ := committer.ParseStamp(a.commits[tp].Metadata)
	return stamp.Provenance(&a.cluster, tp.Topic)
}

// groupOffset returns nil unless the group has an offset that a consumer would go on from.
func (a *keyedActor) groupOffset(tp troupe.TopicPartition) *int64 {
	if commit, found := a.commits[tp]; found && a.provenance(tp).Usable() {
		return &commit.Offset
	}
	return nil
}

// isMarked reports whether the group's commit says that there is state.
func (a *keyedActor) isMarked(tp troupe.TopicPartition) bool {
	stamp, _ := committer.ParseStamp(a.commits[tp].Metadata)
	return stamp.State.Placements != 0
}

// commitAt returns a commit for the present topic, which is marked unless placements is zero. It keeps what the group
// knows of the topic's first partitions.
func (a *keyedActor) commitAt(tp troupe.TopicPartition, offset int64, placements state.Placements) troupe.Offset {
	stamp, ours := committer.ParseStamp(a.commits[tp].Metadata)
	for n := int32(0); !ours && n < a.partitions(tp.Topic); n++ {
		stamp, ours = committer.ParseStamp(a.commits[troupe.TopicPartition{Topic: tp.Topic, Partition: n}].Metadata)
	}
	id := a.cluster.Topics[tp.Topic].ID
	if !ours {
		stamp = committer.Stamp{Original: a.partitions(tp.Topic), TopicID: id}
	}
	stamp.State.Placements = uint32(placements)
	commit := troupe.OffsetAt(offset)
	commit.Metadata = a.metadata(tp, stamp.For(id).In(a.cluster.ClusterID, tp.Topic))
	return commit
}

// unmarked returns the group's commit as it is, but for its mark.
func (a *keyedActor) unmarked(tp troupe.TopicPartition) troupe.Offset {
	commit := a.commits[tp]
	stamp, _ := committer.ParseStamp(commit.Metadata)
	stamp.State.Placements = 0
	commit.Metadata = a.metadata(tp, stamp)
	return commit
}

func (a *keyedActor) metadata(tp troupe.TopicPartition, stamp committer.Stamp) string {
	stamp.State.Address = "" // nobody owns the partition
	if strings.HasPrefix(a.commits[tp].Metadata, assignor.BrodPrefix) {
		return assignor.BrodPrefix + stamp.String()
	}
	return stamp.String()
}
