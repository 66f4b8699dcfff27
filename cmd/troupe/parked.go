package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/parking"
)

// parkedFlags say which parked keys a command takes.
type parkedFlags struct {
	*globals
	group, topic, key string
}

func parkedCommand(g *globals) *cobra.Command {
	f := &parkedFlags{globals: g}
	cmd := &cobra.Command{
		Use:   "parked",
		Short: "List parked keys, and try, skip or dead-letter their records",
		Long: `List parked keys, and try, skip or dead-letter their records. It works through the
group's parked topics, and needs no running instance: an order waits there until
the partition has an owner.`,
		Example: `  troupe parked list --config troupe.yaml
  troupe parked try --key tenant-7 --config troupe.yaml
  troupe parked dead-letter orders/3/1234 --all-records --group billing --brokers localhost:9092`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usagef("choose from 'troupe parked' list, try, skip and dead-letter")
		},
	}
	flags := cmd.PersistentFlags()
	flags.StringVarP(&f.group, "group", "g", "", "the `group` that parked them (default: the config's)")
	flags.StringVarP(&f.topic, "topic", "t", "", "take only the keys of this source `topic`")
	flags.StringVarP(&f.key, "key", "k", "", "take only this `key`")
	_ = cmd.RegisterFlagCompletionFunc("group", g.completing(groupNames))
	cmd.AddCommand(
		f.listCommand(),
		f.orderCommand("try", "Have a key's oldest record tried now", parking.Try),
		f.orderCommand("skip", "Drop a key's oldest record for good, or all of its records", parking.Skip),
		f.orderCommand("dead-letter", "Move a key's oldest record to the dead letters, or all of its records", parking.DeadLetter),
	)
	return cmd
}

// parkedKey is a key, and the partition of the parked topic that has it.
type parkedKey struct {
	parking.Listed
	storedIn troupe.TopicPartition
}

// id names a key by where its oldest record was read from. So it reveals nothing of the key, and ends with that record.
func (k parkedKey) id() string { return fmt.Sprintf("%s/%d/%d", k.Topic, k.Partition, k.Offset) }

// withKeys makes a command's RunE of a function that needs the keys that the flags leave, the oldest first.
func (f *parkedFlags) withKeys(run func(ctx context.Context, s *session, keys []parkedKey, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		app, err := f.load(f.group)
		if err != nil {
			return err
		}
		app.Group = cmp.Or(f.group, app.Group)
		if app.Group == "" {
			return usagef("name the group with --group or --consumer")
		}
		secrets, err := envelope.ParseKeys(app.Failure.DeadLetterKeys)
		if err != nil {
			return usagef("failure.dead_letter_keys: %w", err)
		}
		// What an aborted transaction wrote is not parked. An order needs all replicas, and may safely be written twice.
		app.Isolation, app.Producer = troupe.ReadCommitted, troupe.ProducerConfig{Acks: troupe.AcksAll, Idempotent: troupe.NotIdempotent}
		s, err := f.connectAs(cmd.Context(), app)
		if err != nil {
			return err
		}
		defer s.close()
		keys, err := f.read(cmd.Context(), s, secrets)
		if err != nil {
			return err
		}
		return run(cmd.Context(), s, keys, args)
	}
}

func (f *parkedFlags) read(ctx context.Context, s *session, secrets envelope.Keys) (keys []parkedKey, _ error) {
	sourceOf, err := f.locate(ctx, s)
	if err != nil {
		return nil, err
	}
	for _, tp := range slices.SortedFunc(maps.Keys(sourceOf), troupe.TopicPartition.Compare) {
		contents := parking.NewContents(sourceOf[tp], secrets)
		for r, err := range s.Stream(ctx, tp, troupe.StreamOptions{ToEnd: true}) {
			if err == nil {
				err = contents.Add(&r)
			}
			if err != nil {
				return nil, fmt.Errorf("reading %v: %w", tp, err)
			}
		}
		for _, listed := range contents.List() {
			if f.key != "" && listed.Unreadable != nil {
				return nil, fmt.Errorf("--key cannot be compared with the key that is parked at %s: %w", parkedKey{listed, tp}.id(), listed.Unreadable)
			}
			if f.key == "" || f.key == listed.Key {
				keys = append(keys, parkedKey{listed, tp})
			}
		}
	}
	slices.SortStableFunc(keys, func(a, b parkedKey) int { return a.Since.Compare(b.Since) })
	return keys, nil
}

// locate returns the source partition of each partition of the group's parked topics.
func (f *parkedFlags) locate(ctx context.Context, s *session) (map[troupe.TopicPartition]troupe.TopicPartition, error) {
	cluster, err := s.Metadata(ctx)
	if err != nil {
		return nil, err
	}
	sources := []string{f.topic}
	if f.topic == "" {
		sources = slices.AppendSeq(slices.Clone(s.app.Topics), maps.Keys(cluster.Topics))
	}
	sourceOf := map[troupe.TopicPartition]troupe.TopicPartition{}
	for _, source := range sources {
		name := envelope.SpellingIn(cluster.Topics, envelope.ParkedTopic(s.app.Group, source))
		for n := range int32(len(cluster.Topics[name].Partitions)) { //nolint:gosec // Kafka counts partitions in an int32.
			sourceOf[troupe.TopicPartition{Topic: name, Partition: n}] = troupe.TopicPartition{Topic: source, Partition: n}
		}
	}
	if len(sourceOf) == 0 {
		return nil, errors.New("there is no parked topic that this user may see: either the group has never run with park, or --group or --topic is wrong")
	}
	return sourceOf, nil
}
