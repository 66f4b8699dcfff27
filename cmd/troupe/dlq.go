package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe-go/troupe/deadletter"
	"github.com/troupe-go/troupe/kafka"
)

// progressInterval is how long work goes on before, and between, reports of its progress.
const progressInterval = 2 * time.Second

type dlqFlags struct {
	*globals
	topic  string
	filter deadletter.Filter
	all    bool
	// These complete the filter.
	key          string
	since, until moment
}

// dlq is the dead-letter topic that a command works on.
type dlq struct {
	*deadletter.Store
	output
	filter deadletter.Filter
}

func dlqCommand(g *globals) *cobra.Command {
	f := &dlqFlags{globals: g}
	cmd := &cobra.Command{
		Use:   "dlq",
		Short: "List, show, replay and resolve dead letters",
		Long: `List, show, replay and resolve dead letters. The group, its dead-letter topic and
the keys of encrypted entries are the config's, unless flags name others.`,
		Example: `  troupe dlq list --config troupe.yaml
  troupe dlq list --key tenant-7 --error timeout --since 2h --config troupe.yaml
  troupe dlq show billing/orders/3/1234/1767366245000 --config troupe.yaml
  troupe dlq replay --all --stage decode --group billing --brokers localhost:9092`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usagef("choose from 'troupe dlq' list, show, replay and resolve")
		},
	}
	cmd.PersistentFlags().StringVarP(&f.filter.Group, "group", "g", "", "take the entries of this `group` (default: the config's, or with none, all)")
	cmd.PersistentFlags().StringVar(&f.topic, "dlq-topic", "", "the dead-letter `topic` (default: the config's, or GROUP.troupe.dlq)")
	_ = cmd.RegisterFlagCompletionFunc("group", g.completing(groupNames))
	cmd.AddCommand(
		f.filtered(&cobra.Command{Use: "list", Short: "List the open entries, without their records", Args: cobra.NoArgs, RunE: f.opened((*dlq).list)}),
		&cobra.Command{Use: "show ID", Short: "Show one entry, with its record", Args: needs("entry's id"), RunE: f.opened((*dlq).show)},
		f.closing("replay", "Give entries back to the group that failed on them, and close them", "Replayed", (*dlq).replay),
		f.closing("resolve", "Close entries for good, without replaying them", "Resolved", (*dlq).Resolve),
	)
	return cmd
}

func (f *dlqFlags) filtered(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVarP(&f.filter.Topic, "topic", "t", "", "take only records that came from this `topic`")
	cmd.Flags().StringVar(&f.filter.Stage, "stage", "", "take only failures at this `stage`, such as handler or decode")
	cmd.Flags().StringVarP(&f.key, "key", "k", "", "take only records with this `key`")
	cmd.Flags().StringVar(&f.filter.Error, "error", "", "take only failures whose error has this `text` in it")
	cmd.Flags().Var(&f.since, "since", "take only failures since this time, or since this long ago, such as 2h")
	cmd.Flags().Var(&f.until, "until", "take only failures before this time, or before this long ago")
	cmd.Flags().IntVarP(&f.filter.Limit, "limit", "n", 0, "take at most this `number` of entries")
	return cmd
}

func (f *dlqFlags) opened(run func(*dlq, context.Context) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, ids []string) error {
		app, err := f.load(f.filter.Group)
		if err != nil {
			return err
		}
		d := &dlq{output: f.output(), filter: f.filter}
		d.filter.Group, d.filter.IDs = cmp.Or(d.filter.Group, app.Group), slices.Compact(slices.Sorted(slices.Values(ids)))
		d.filter.Since, d.filter.Until = f.since.Time, f.until.Time
		if f.key != "" {
			d.filter.Key = []byte(f.key)
		}
		cfg := connection(app)
		cfg.Group, cfg.Failure = d.filter.Group, app.Failure
		cfg.Failure.DeadLetterTopic = cmp.Or(f.topic, app.Failure.DeadLetterTopic)
		switch {
		case cfg.Group+cfg.Failure.DeadLetterTopic == "":
			return usagef("name the group with --group or --consumer, or the dead-letter topic with --dlq-topic")
		case cmd.Flags().Changed("limit") && d.filter.Limit < 1: // to a Filter, zero is no limit
			return usagef("--limit must be at least 1")
		case !f.until.IsZero() && !f.since.Before(f.until.Time):
			return usagef("--since must be earlier than --until")
		}
		ctx := cmd.Context()
		d.Store, err = deadletter.Open(ctx, cfg, deadletter.Options{Progress: d.progress()})
		if err != nil {
			return err
		}
		defer closeWithin(app.RequestTimeout, d.Close)
		err = run(d, ctx)
		if errors.Is(err, kafka.UnknownTopicOrPartition) && d.Stats().Scanned == 0 {
			return fmt.Errorf("there is no topic %s: either nothing has been dead-lettered, or --group or --dlq-topic is wrong", d.Topic())
		}
		return err
	}
}

func (o output) progress() func(deadletter.Progress) {
	last := time.Now()
	return func(p deadletter.Progress) {
		if time.Since(last) >= progressInterval && p.Done < p.Total {
			o.notef("%d%% read, %d found", 100*p.Done/p.Total, p.Found)
			last = time.Now()
		}
	}
}

func (d *dlq) replay(ctx context.Context, filter deadletter.Filter) (deadletter.Result, error) {
	result, err := d.Replay(ctx, filter)
	if result.Closed > 0 {
		d.notef("A topic's first replay reaches running consumers within their metadata_interval, 30s by default.")
	}
	return result, err
}

func (f *dlqFlags) closing(name, short, did string, act func(*dlq, context.Context, deadletter.Filter) (deadletter.Result, error)) *cobra.Command {
	cmd := f.filtered(&cobra.Command{
		Use:   name + " {ID... | --all}",
		Short: short,
		Long:  short + ".\nWith --all it takes what 'troupe dlq list' shows under the same flags.",
		Args: func(_ *cobra.Command, ids []string) error {
			if f.all == (len(ids) > 0) {
				return errors.New("give either the ids that 'troupe dlq list' shows, or --all")
			}
			return nil
		},
		RunE: f.opened(func(d *dlq, ctx context.Context) error {
			result, err := act(d, ctx, d.filter)
			if missing := len(d.filter.IDs) - result.Closed; err == nil && missing > 0 && (d.filter.Limit == 0 || result.Closed < d.filter.Limit) {
				err = fmt.Errorf("%s matched no open entry in %s", counted(missing, "id"), d.Topic())
			}
			if err != nil && result == (deadletter.Result{}) {
				return err
			}
			summary := map[string]int{"closed": result.Closed, "left": result.Left}
			return cmp.Or(partial(int64(result.Closed), err), d.result(summary, "%s %s.", did, counted(result.Closed, "dead letter")))
		}),
	})
	cmd.Flags().BoolVar(&f.all, "all", false, "take every entry that the other flags leave")
	return cmd
}
