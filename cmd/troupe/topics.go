package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/schema"
)

func topicsCommand(g *globals) *cobra.Command {
	var internal bool
	list := g.connected(func(ctx context.Context, s *session, _ []string) error { return listTopics(ctx, s, internal) })
	cmd := &cobra.Command{Use: "topics", Short: "List, show, create and delete topics", Args: cobra.NoArgs, RunE: list}
	cmd.Flags().BoolVar(&internal, "internal", false, "also list Kafka's own topics")
	listCommand := &cobra.Command{Use: "list", Short: "List the topics, as 'troupe topics' does", Args: cobra.NoArgs, RunE: list}
	listCommand.Flags().AddFlagSet(cmd.Flags())
	cmd.AddCommand(listCommand, &cobra.Command{
		Use:               "show TOPIC",
		Short:             "Show each partition's leader, replicas and offsets",
		Args:              needs("topic"),
		ValidArgsFunction: g.completing(topicNames),
		RunE:              g.connected(showTopic),
	}, createTopicCommand(g), deleteTopicCommand(g))
	return cmd
}

func topicNames(ctx context.Context, s *session) ([]string, error) {
	cluster, err := s.Metadata(ctx)
	return slices.Sorted(maps.Keys(cluster.Topics)), err
}

// configuredTopics lists what the application reads.
func (s *session) configuredTopics(ctx context.Context) ([]string, error) {
	topics := slices.AppendSeq(slices.Clone(s.app.Topics), maps.Keys(s.app.Assign))
	if s.app.TopicPattern != "" {
		pattern, err := schema.CompilePattern(s.app.TopicPattern)
		if err != nil {
			return nil, usagef("topic_pattern: %w", err)
		}
		cluster, err := s.Metadata(ctx)
		if err != nil {
			return nil, err
		}
		for name, topic := range cluster.Topics {
			if !topic.Internal && !envelope.HoldsEntries(name, s.app.Failure.DeadLetterTopic) && pattern.MatchString(name) {
				topics = append(topics, name)
			}
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics), nil
}

type topicRow struct {
	Topic      string `json:"topic"`
	Partitions int    `json:"partitions"`
	Replicas   int    `json:"replicas"`
	// UnderReplicated counts the partitions that have a replica out of sync.
	UnderReplicated int `json:"under_replicated"`
}

func (r topicRow) cells() []any { return []any{r.Topic, r.Partitions, r.Replicas, r.UnderReplicated} }

func listTopics(ctx context.Context, s *session, internal bool) error {
	cluster, err := s.Metadata(ctx)
	if err != nil {
		return err
	}
	var rows []topicRow
	for _, name := range slices.Sorted(maps.Keys(cluster.Topics)) {
		topic := cluster.Topics[name]
		row := topicRow{Topic: name, Partitions: len(topic.Partitions)}
		for _, p := range topic.Partitions {
			row.Replicas = max(row.Replicas, len(p.Replicas))
			if len(p.InSync) < len(p.Replicas) {
				row.UnderReplicated++
			}
		}
		if internal || !topic.Internal {
			rows = append(rows, row)
		}
	}
	return table(s.output, "TOPIC PARTITIONS REPLICAS UNDER-REPLICATED", rows)
}

type partitionRow struct {
	troupe.TopicPartition
	Leader   *int64  `json:"leader"`
	Replicas []int32 `json:"replicas"`
	InSync   []int32 `json:"in_sync"`
	Start    *int64  `json:"start"`
	End      *int64  `json:"end"`
}

func (r partitionRow) cells() []any {
	return []any{r.Partition, r.Leader, r.Replicas, r.InSync, r.Start, r.End}
}

func showTopic(ctx context.Context, s *session, args []string) error {
	if _, err := s.Partitions(ctx, args[0]); err != nil {
		return err
	}
	cluster, err := s.Metadata(ctx, args[0])
	if err != nil {
		return err
	}
	var rows []partitionRow
	var led []troupe.TopicPartition // one with no leader has no offsets to ask for
	for number, p := range cluster.Topics[args[0]].Partitions {
		tp := troupe.TopicPartition{Topic: args[0], Partition: int32(number)}
		rows = append(rows, partitionRow{TopicPartition: tp, Leader: known(int64(p.Leader)), Replicas: p.Replicas, InSync: p.InSync})
		if p.Leader >= 0 {
			led = append(led, tp)
		}
	}
	starts, ends, boundsErr := s.bounds(ctx, led)
	for tp, end := range ends {
		rows[tp.Partition].Start, rows[tp.Partition].End = known(starts[tp]), &end
	}
	if err := table(s.output, "PARTITION LEADER REPLICAS IN-SYNC START END", rows); err != nil {
		return err
	}
	return partial(int64(len(rows)), boundsErr)
}

func createTopicCommand(g *globals) *cobra.Command {
	spec := troupe.TopicSpec{Configs: map[string]string{}}
	var settings []string
	cmd := &cobra.Command{
		Use:     "create TOPIC",
		Short:   "Create a topic",
		Example: "  troupe topics create prices --partitions 6 --set cleanup.policy=compact",
		Args:    needs("topic"),
		PreRunE: func(*cobra.Command, []string) error {
			if spec.Partitions < 0 || spec.Replicas < 0 {
				return usagef("--partitions and --replicas cannot be negative; leave them out for the broker's defaults")
			}
			for _, setting := range settings {
				name, value, ok := strings.Cut(setting, "=")
				spec.Configs[name] = value
				if !ok || name == "" {
					return usagef("--set %q: write name=value", setting)
				}
			}
			return nil
		},
		RunE: g.connected(func(ctx context.Context, s *session, args []string) error {
			spec.Name = args[0]
			if err := s.CreateTopic(ctx, spec); err != nil {
				return err
			}
			partitions, err := s.Partitions(ctx, spec.Name)
			if err != nil {
				return partial(1, fmt.Errorf("the topic was created, but: %w", err))
			}
			return s.result(struct {
				Created    string `json:"created"`
				Partitions int    `json:"partitions"`
			}{spec.Name, len(partitions)}, "Created %s, with %s.", spec.Name, counted(len(partitions), "partition"))
		}),
	}
	cmd.Flags().Int32VarP(&spec.Partitions, "partitions", "p", 0, "the `number` of partitions (default: the broker's)")
	cmd.Flags().Int16VarP(&spec.Replicas, "replicas", "r", 0, "the `number` of replicas (default: the broker's)")
	cmd.Flags().StringArrayVar(&settings, "set", nil, "a topic setting, as `name=value`; may be repeated")
	return cmd
}

func deleteTopicCommand(g *globals) *cobra.Command {
	var execute bool
	cmd := &cobra.Command{
		Use:               "delete TOPIC --execute",
		Short:             "Delete a topic and its records",
		Args:              needs("topic"),
		ValidArgsFunction: g.completing(topicNames),
		RunE: g.connected(func(ctx context.Context, s *session, args []string) error {
			if !execute {
				return usagef("this would delete %s and its records for good; add --execute to do so", args[0])
			} else if err := s.DeleteTopic(ctx, args[0]); err != nil {
				return err
			}
			return s.result(map[string]string{"deleted": args[0]}, "Deleted %s.", args[0])
		}),
	}
	cmd.Flags().BoolVar(&execute, "execute", false, "really delete it")
	return cmd
}
