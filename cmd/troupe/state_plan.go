package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/troupe-go/troupe"
)

// statePlan is what a command would do to a stopped group and its state.
type statePlan struct {
	rows  []stateMove
	notes []string
	// steps run in order. After any part of them, a consumer either has state that matches its offsets, or is held.
	steps []func(context.Context) error
}

type stateMove struct {
	moveRow
	Note string `json:"note,omitempty"`
}

func (r stateMove) cells() []any { return append(r.moveRow.cells(), r.Note) }

func (p *statePlan) move(tp troupe.TopicPartition, from *int64, to int64, note string) {
	p.rows = append(p.rows, stateMove{moveRow{tp, from, to}, note})
}

func (p *statePlan) notef(format string, args ...any) {
	p.notes = append(p.notes, fmt.Sprintf(format, args...))
}

type commits = map[troupe.TopicPartition]troupe.Offset

// commit adds a step, which fails if the group has a member by then.
func (p *statePlan) commit(a *keyedActor, offsets commits) {
	if len(offsets) > 0 {
		p.steps = append(p.steps, func(ctx context.Context) error { return a.CommitOffsets(ctx, a.group, offsets) })
	}
}

// planned gives a command its RunE, which shows a plan and with --execute carries it out.
func (f *stateFlags) planned(cmd *cobra.Command, plan func(context.Context, *keyedActor, *statePlan) error) *cobra.Command {
	execute := cmd.Flags().Bool("execute", false, "carry the plan out")
	cmd.Args = cobra.NoArgs
	cmd.RunE = f.withActor(func(ctx context.Context, a *keyedActor) error {
		p := new(statePlan)
		if err := a.requireStopped(ctx, a.group); err != nil {
			return err
		} else if err := a.load(ctx); err != nil {
			return err
		} else if err := plan(ctx, a, p); err != nil {
			return err
		}
		return p.run(ctx, a.output, *execute)
	})
	return cmd
}

func (p *statePlan) run(ctx context.Context, o output, execute bool) error {
	slices.SortFunc(p.rows, func(a, b stateMove) int { return a.Compare(b.TopicPartition) })
	if len(p.rows) > 0 {
		if err := table(o, "TOPIC PARTITION FROM TO EFFECT NOTE", p.rows); err != nil {
			return err
		}
	}
	for _, note := range p.notes {
		o.notef("%s", note)
	}
	if len(p.steps) == 0 {
		o.notef("There is nothing to change.")
		return nil
	} else if !execute {
		o.notef(notExecuted)
		return nil
	}
	for done, step := range p.steps {
		if err := step(ctx); err != nil {
			if errors.As(err, new(*troupe.OffsetsError)) {
				done++ // it may have stored some
			}
			return partial(int64(done), fmt.Errorf("%w; run the command again to finish", err))
		}
	}
	o.notef("Done. The group can be started.")
	return nil
}
