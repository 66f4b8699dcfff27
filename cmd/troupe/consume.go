package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe-go/troupe"
)

// consumeDrain is how long a stop or a rebalance waits for a reader that has stalled.
const consumeDrain = 5 * time.Second

type consumeFlags struct {
	group, registry string
	separator       separator
	partitions      []int32
	from            position
	count           uint64
	exit            bool
}

func consumeCommand(g *globals) *cobra.Command {
	var f consumeFlags
	cmd := &cobra.Command{
		Use:   "consume [TOPIC...]",
		Short: "Write records to standard output",
		Long: `Write each record's value to standard output, on a line of its own, until Ctrl-C.
A pipe or a file gets the exact bytes; a terminal gets control characters escaped.
With no TOPIC, it reads the config's topics.

It joins no group and commits nothing unless --group is given, whatever the config
says. In a group it commits only records that have been written out.

` + positionHelp,
		Example: `  troupe consume orders --exit | wc -l
  troupe consume orders --from 15m --json
  troupe consume orders --partition 3 --from 1234 --count 1
  troupe consume orders --group archive >> orders.log
  troupe consume orders --registry http://localhost:8081`,
		ValidArgsFunction: g.completing(topicNames),
	}
	cmd.RunE = g.connected(func(ctx context.Context, s *session, topics []string) error {
		if !cmd.Flags().Changed("count") {
			f.count = math.MaxInt64
		}
		return f.run(ctx, s, topics)
	})
	flags := cmd.Flags()
	flags.StringVarP(&f.group, "group", "g", "", "join this `group`, and go on from its offsets")
	flags.Int32SliceVarP(&f.partitions, "partition", "p", nil, "read only these partition `numbers`")
	f.from.register(cmd, "from", "where to start; in a group, only where it has no offset (default earliest)")
	flags.Uint64VarP(&f.count, "count", "n", 0, "stop after this `number` of records")
	flags.BoolVarP(&f.exit, "exit", "e", false, "stop at the end of the log")
	flags.VarP(&f.separator, "key-separator", "K", `write the key and this before each value; \t is a tab`)
	flags.StringVar(&f.registry, "registry", "", "show Avro, Protobuf and JSON Schema data as JSON, through the schema registry at this `URL`")
	_ = cmd.RegisterFlagCompletionFunc("group", g.completing(groupNames))
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if g.json && f.separator != "" {
			return usagef("--json already has the key; leave out --key-separator")
		}
		return nil
	}
	return cmd
}

func (f *consumeFlags) run(ctx context.Context, s *session, topics []string) error {
	p := &printer{output: s.output, separator: f.separator, left: int64(min(f.count, math.MaxInt64))}
	if f.registry != "" {
		var err error
		p.schemas, err = openSchemas(f.registry, s)
		if err != nil {
			return err
		}
		defer p.schemas.Close()
	}
	cfg, err := f.config(ctx, s, topics)
	if err != nil || f.count == 0 {
		return err
	}
	consumer, err := troupe.Start(ctx, cfg, troupe.Batches(p.print))
	if err != nil {
		return err
	}
	var unfinished error
	if f.exit {
		if err := consumer.WaitCaughtUp(ctx); !errors.Is(err, troupe.ErrStopped) {
			unfinished = err
		}
		consumer.Stop()
	}
	if err := consumer.Wait(); errors.Is(err, troupe.ErrDrainTimeout) {
		return errors.New("stopped with a write unfinished, as the output was not being read; its last line may be cut short, and that write is not committed")
	} else if err != nil {
		return err
	} else if err := errors.Join(p.failure(), unfinished); err != nil {
		return err
	} else if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return p.schemas.shortfall()
}

func (f *consumeFlags) config(ctx context.Context, s *session, topics []string) (cfg troupe.Config, err error) {
	if len(topics) == 0 {
		topics, err = s.configuredTopics(ctx)
		if err != nil {
			return cfg, err
		} else if len(topics) == 0 {
			return cfg, usagef("name a topic to read; 'troupe topics' lists them")
		}
	}
	partitions, err := s.partitionsOf(ctx, topics, f.partitions)
	if err != nil {
		return cfg, err
	}
	cfg = connection(s.app)
	cfg.Client, cfg.Group, cfg.StartAt = s.Client, f.group, troupe.Earliest
	cfg.ReuseBuffers, cfg.SlowHandlerAfter = true, 7*24*time.Hour // a slow reader is no fault
	if cfg.Membership.RebalanceTimeout == 0 || cfg.Membership.RebalanceTimeout > consumeDrain {
		cfg.DrainTimeout = consumeDrain
	}
	// A batch that cannot be read would otherwise keep the command waiting for ever.
	cfg.Failure.Then = troupe.Stop
	// The keys are only for reading the group's retry and replay topics, which is what naming a payload says.
	cfg.Failure.DeadLetterKeys, cfg.Failure.DeadLetterPayload = s.app.Failure.DeadLetterKeys, troupe.Raw
	cfg.Assign = map[string]troupe.Partitions{}
	for _, tp := range partitions {
		cfg.Assign[tp.Topic] = f.partitions
	}
	if f.group != "" && len(f.partitions) == 0 {
		cfg.Topics, cfg.Assign = slices.Collect(maps.Keys(cfg.Assign)), nil
	}
	if f.from.text != "" {
		cfg.StartOffsets, err = f.starts(ctx, s, partitions)
	}
	return cfg, err
}

func (f *consumeFlags) starts(ctx context.Context, s *session, partitions []troupe.TopicPartition) (map[string]map[int32]int64, error) {
	if f.group != "" {
		committed, err := s.CommittedOffsets(ctx, f.group, partitions...)
		if err != nil {
			return nil, err
		} else if len(committed) > 0 {
			s.notef("--from does not apply to the %s where group %q has an offset; 'troupe groups reset' moves those.", counted(len(committed), "partition"), f.group)
		}
		partitions = slices.DeleteFunc(slices.Clone(partitions), func(tp troupe.TopicPartition) bool { _, ok := committed[tp]; return ok })
		if len(partitions) == 0 {
			return map[string]map[int32]int64{}, nil
		}
	}
	found, err := f.from.resolve(ctx, s, partitions)
	if err != nil {
		return nil, fmt.Errorf("--from: %w", err)
	}
	starts := map[string]map[int32]int64{}
	for tp, offset := range found {
		if starts[tp.Topic] == nil {
			starts[tp.Topic] = map[int32]int64{}
		}
		starts[tp.Topic][tp.Partition] = offset
	}
	return starts, nil
}
