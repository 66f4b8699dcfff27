package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/state"
)

func (f *stateFlags) showCommand() *cobra.Command {
	var key string
	cmd := &cobra.Command{
		Use:   "show",
		Short: "Show a key's state and timers, or each partition's checkpoint beside the group's offset",
		Args:  cobra.NoArgs,
		RunE: f.withActor(func(ctx context.Context, a *keyedActor) error {
			if err := a.requireStateTopic(); err != nil {
				return err
			} else if key != "" {
				return a.showKey(ctx, []byte(key))
			}
			return a.showCheckpoints(ctx)
		}),
	}
	cmd.Flags().StringVarP(&key, "key", "k", "", "show the state and timers of this `key`")
	return cmd
}

type checkpointRow struct {
	troupe.TopicPartition
	State  *int64 `json:"state"`
	Ahead  int64  `json:"ahead"`
	Group  *int64 `json:"group"`
	Status string `json:"status"`
}

func (r checkpointRow) cells() []any {
	return []any{r.Topic, r.Partition, r.State, r.Ahead, r.Group, r.Status}
}

func (a *keyedActor) showCheckpoints(ctx context.Context) error {
	if err := a.load(ctx); err != nil {
		return err
	}
	var rows []checkpointRow
	for n, c := range a.checkpoints {
		for i := 0; c != nil && i < len(c.Positions); i++ {
			p := c.Positions[i]
			tp := troupe.TopicPartition{Topic: p.Topic, Partition: int32(n)}
			rows = append(rows, checkpointRow{tp, &p.Offset, p.CountAhead(), a.groupOffset(tp), a.status(c, p, tp)})
		}
	}
	for _, tp := range a.lostState() {
		rows = append(rows, checkpointRow{TopicPartition: tp, Group: a.groupOffset(tp), Status: "the state is lost"})
	}
	slices.SortFunc(rows, func(a, b checkpointRow) int { return a.Compare(b.TopicPartition) })
	if group, err := a.DescribeGroup(ctx, a.group); err == nil && len(group.Members) > 0 {
		a.notef("The group is live, so the state may have moved on since its offsets were read.")
	}
	return table(a.output, "TOPIC PARTITION STATE AHEAD GROUP STATUS", rows)
}

func (a *keyedActor) status(c *state.Checkpoint, p state.Position, tp troupe.TopicPartition) string {
	switch offset := a.groupOffset(tp); {
	case a.isForeign(c):
		return "the state topic is a copy"
	case !a.applies(c, p):
		return "the topic was deleted"
	case offset == nil:
		return "the group has no offset"
	case *offset != p.Offset:
		return "they differ"
	}
	return "ok"
}

// lostState lists the partitions whose commit was made with state, and which have no checkpoint.
func (a *keyedActor) lostState() (lost []troupe.TopicPartition) {
	for tp := range a.commits {
		if a.isMarked(tp) && a.exists(tp) && (int(tp.Partition) >= len(a.checkpoints) || a.checkpoints[tp.Partition] == nil) {
			lost = append(lost, tp)
		}
	}
	slices.SortFunc(lost, troupe.TopicPartition.Compare)
	return lost
}

// keyView is a key as of the last commit.
type keyView struct {
	Partition int32     `json:"partition"`
	Changed   time.Time `json:"changed"`
	// State is nil if the key has only timers, or if StateBase64 has bytes that are not UTF-8.
	State       *string     `json:"state"`
	StateBase64 []byte      `json:"state_base64,omitempty"`
	Timers      []timerView `json:"timers"`
}

type timerView struct {
	Name string    `json:"name"`
	Due  time.Time `json:"due"`
}

func (a *keyedActor) showKey(ctx context.Context, key []byte) error {
	secrets, err := envelope.ParseKeys(a.app.Failure.DeadLetterKeys)
	if err != nil {
		return usagef("failure.dead_letter_keys: %w", err)
	}
	r, err := a.findKey(ctx, key)
	if err != nil {
		return err
	} else if r == nil || r.Value == nil {
		return errors.New("that key has no state and no timers")
	}
	var v state.Value
	stored, err := state.ValueOf(r, secrets)
	if err == nil {
		v, err = state.DecodeValue(stored)
	}
	if err != nil {
		return fmt.Errorf("offset %d in partition %d of %q: %w", r.Offset, r.Partition, r.Topic, err)
	}
	return a.writeKey(r, v)
}

// findKey looks first where the usual partitioners put a key. The actor may have one of its own.
func (a *keyedActor) findKey(ctx context.Context, key []byte) (*troupe.Record, error) {
	partitions := a.partitions(a.stateTopic)
	for _, usual := range []bool{true, false} {
		for n := range partitions {
			if state.AnyPlacement.Explains(key, n, partitions) != usual {
				continue
			}
			if r, err := a.lastRecord(ctx, n, func(r *troupe.Record) bool { return bytes.Equal(state.KeyOf(r), key) }); r != nil || err != nil {
				return r, err
			}
		}
	}
	return nil, nil
}

func (a *keyedActor) writeKey(r *troupe.Record, v state.Value) error {
	view := keyView{Partition: r.Partition, Changed: r.Timestamp.UTC(), Timers: []timerView{}}
	text := fmt.Appendf(nil, "partition  %d\nchanged    %s\n", view.Partition, view.Changed.Format(time.RFC3339Nano))
	for _, t := range v.Timers {
		due := time.UnixMilli(min(t.Due, lastMilli)).UTC()
		view.Timers = append(view.Timers, timerView{t.Name, due})
		text = fmt.Appendf(text, "timer      %s %s\n", due.Format(time.RFC3339Nano), escaped(t.Name))
	}
	if v.State != nil {
		text = append(a.appendData(append(text, "state      "...), v.State), '\n')
	}
	if !a.json {
		return a.write(text)
	}
	if !utf8.Valid(v.State) {
		view.StateBase64 = v.State
	} else if v.State != nil {
		view.State = new(string(v.State))
	}
	return a.result(view, "")
}

// lastMilli is the end of the year 9999, after which RFC 3339 has no times.
const lastMilli = 253402300799999
