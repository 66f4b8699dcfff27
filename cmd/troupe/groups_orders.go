package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/control"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

var reportPoll = troupe.Backoff{Min: 50 * time.Millisecond, Max: 500 * time.Millisecond}

// groupOrder is the flags of a command that gives a group an order.
type groupOrder struct {
	scope telemetry.Scope
	wait  time.Duration
}

func (o *groupOrder) command(g *globals, cmd *cobra.Command, run func(context.Context, *controlled) error) *cobra.Command {
	flags := cmd.Flags()
	flags.StringVarP(&o.scope.Topic, "topic", "t", "", "only this `topic`")
	flags.Int32VarP(&o.scope.Partition, "partition", "p", 0, "only this `partition` of the topic")
	flags.DurationVar(&o.wait, "wait", 30*time.Second, "wait up to this `long` for the owners to act")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		switch {
		case o.wait < time.Second:
			return usagef("--wait must be at least 1s")
		case !flags.Changed("partition"):
			o.scope.Partition = -1
		case o.scope.Topic == "" || o.scope.Partition < 0:
			return usagef("--partition needs --topic, and a number from 0")
		}
		return nil
	}
	return g.controlling(cmd, run)
}

func pauseCommand(g *globals) *cobra.Command {
	o := new(groupOrder)
	return o.command(g, &cobra.Command{Use: "pause [GROUP]", Short: "Pause a group, a topic or a partition until it is resumed, across restarts"}, o.pause)
}

func resumeCommand(g *globals) *cobra.Command {
	o := new(groupOrder)
	return o.command(g, &cobra.Command{Use: "resume [GROUP]", Short: "Lift the pauses of a group, a topic or a partition"}, o.resume)
}

func (o *groupOrder) pause(ctx context.Context, c *controlled) error {
	if err := o.checkScope(ctx, c); err != nil {
		return err
	}
	offset, err := c.give(ctx, control.PauseMessage(o.scope, giver()))
	if err != nil {
		return err
	}
	return o.awaitOwners(ctx, c, offset, "Paused")
}

// checkScope refuses a pause that would stop nothing, such as one of a mistyped topic.
func (o *groupOrder) checkScope(ctx context.Context, c *controlled) error {
	if o.scope.Topic == "" {
		return nil
	}
	reports, err := c.reports(ctx)
	if _, found := ownerOf(reports, o.scope); found || err != nil {
		return err
	}
	_, lags, err := c.groupLag(ctx, c.group)
	if err != nil && !errors.Is(err, kafka.GroupIDNotFound) {
		return err
	}
	if !slices.ContainsFunc(lags, func(r lagRow) bool { return o.scope.Covers(r.TopicPartition) }) {
		return fmt.Errorf("the group %q does not read %v, so nothing was ordered; see 'troupe groups status'", c.group, o.scope)
	}
	return nil
}

func (o *groupOrder) resume(ctx context.Context, c *controlled) error {
	pauses, err := c.topic.Pauses(ctx)
	if err != nil {
		return fmt.Errorf("reading the pauses: %w", err)
	}
	var orders []kafka.Message
	for _, pause := range pauses.List() {
		if o.scope.Covers(kafka.TopicPartition(pause.Scope)) {
			orders = append(orders, control.ResumeMessage(pause.Scope, giver()))
		} else if pause.Covers(kafka.TopicPartition(o.scope)) {
			return fmt.Errorf("%s paused %v, which can only be resumed as a whole; nothing was ordered", pause.By, pause.Scope)
		}
	}
	if orders == nil {
		return fmt.Errorf("the group has no pause of %v; a pause that an instance made itself is lifted there", o.scope)
	}
	offset, err := c.give(ctx, orders...)
	if err != nil {
		return err
	}
	return o.awaitOwners(ctx, c, offset, "Resumed")
}

// awaitOwners returns once every member that the order at an offset concerns has reported that it has read it.
func (o *groupOrder) awaitOwners(ctx context.Context, c *controlled, offset int64, done string) error {
	deadline := time.Now().Add(o.wait)
	for attempt := 1; ; attempt++ {
		acted, awaited, err := o.progress(ctx, c, offset)
		switch {
		case err != nil:
			return partial(1, fmt.Errorf("the order is stored, but its effect is unknown: %w", err))
		case len(awaited) == 0:
			if acted == 0 {
				c.notef("No member is reading there now. The order holds for the next that does.")
			}
			return c.result(struct {
				telemetry.Scope
				Members int `json:"members"`
			}{o.scope, acted}, "%s %v, on %s.", done, o.scope, counted(acted, "member"))
		case time.Now().After(deadline):
			return partial(1, fmt.Errorf("the order is stored, but %s did not act on it within %v: %.1000s; each may be down, or lack group_control: true",
				counted(len(awaited), "member"), o.wait, strings.Join(awaited, ", ")))
		}
		if err := reportPoll.Wait(ctx, attempt); err != nil {
			return err
		}
	}
}

// progress counts the owners that have read an order, and names those that have not. A member with no partitions may
// be about to get some, so it is waited for too.
func (o *groupOrder) progress(ctx context.Context, c *controlled, offset int64) (acted int, awaited []string, _ error) {
	group, err := c.DescribeGroup(ctx, c.group)
	if err != nil && !errors.Is(err, kafka.GroupIDNotFound) {
		return 0, nil, err
	}
	reports, err := c.reports(ctx)
	unheard := map[string]troupe.GroupMember{}
	for _, m := range group.Members {
		unheard[m.ID] = m
	}
	for _, r := range reports {
		m, inGroup := unheard[r.Member.ID]
		delete(unheard, r.Member.ID)
		_, owns := ownerOf([]telemetry.Report{r}, o.scope)
		switch owns = owns || slices.ContainsFunc(m.Partitions, o.scope.Covers); {
		case r.NextOrder > offset && owns:
			acted++
		case r.NextOrder > offset, r.Quiet() && !inGroup:
		case owns || len(r.Partitions) == 0:
			awaited = append(awaited, r.Name)
		}
	}
	for _, m := range unheard {
		if len(m.Partitions) == 0 || slices.ContainsFunc(m.Partitions, o.scope.Covers) {
			awaited = append(awaited, m.ID+" at "+m.Host)
		}
	}
	return acted, awaited, err
}

func ownerOf(reports []telemetry.Report, scope telemetry.Scope) (telemetry.Report, bool) {
	for _, r := range reports {
		if slices.ContainsFunc(r.Partitions, func(p telemetry.Partition) bool { return scope.Covers(p.TopicPartition) }) {
			return r, true
		}
	}
	return telemetry.Report{}, false
}

func releaseCommand(g *globals) *cobra.Command {
	o, order := new(groupOrder), control.Release{}
	cmd := o.command(g, &cobra.Command{
		Use:     "release [GROUP] --topic TOPIC --partition N --offset N",
		Short:   "Set aside a record that is held, or the oldest of a parked key",
		Example: "  troupe groups release billing --topic orders --partition 0 --offset 2 --action dead_letter",
	}, func(ctx context.Context, c *controlled) error { return o.release(ctx, c, order) })
	flags := cmd.Flags()
	flags.Int64Var(&order.Offset, "offset", 0, "the record's `offset`, as 'troupe groups status' shows it")
	flags.StringVar(&order.Action, "action", string(troupe.DeadLetter), "dead_letter, or skip to drop the record for good")
	flags.BoolVar(&order.AllRecords, "all-records", false, "take all the records that a parked key has now, and not only its oldest")
	for _, name := range []string{"topic", "partition", "offset"} {
		_ = cmd.MarkFlagRequired(name) // it exists
	}
	return cmd
}

func (o *groupOrder) release(ctx context.Context, c *controlled, order control.Release) error {
	if action := troupe.Action(order.Action); action != troupe.Skip && action != troupe.DeadLetter || order.Offset < 0 {
		return usagef("--action must be dead_letter or skip, and --offset a number from 0")
	}
	reports, err := c.reports(ctx)
	if err != nil {
		return err
	}
	owner, found := ownerOf(reports, o.scope)
	if !found {
		return fmt.Errorf("no member reports that it owns %v, so nothing was ordered; see 'troupe groups status'", o.scope)
	}
	order.ID, order.Member, order.TopicPartition, order.Expires = rand.Text(), owner.ID, kafka.TopicPartition(o.scope), time.Now().Add(o.wait)
	offset, err := c.give(ctx, order.Message(giver()))
	if err != nil {
		return err
	}
	waiting, cancel := context.WithDeadline(ctx, order.Expires)
	defer cancel()
	switch answer, err := c.topic.AwaitAnswer(waiting, order, offset); {
	case err != nil && ctx.Err() == nil && waiting.Err() != nil:
		return fmt.Errorf("the owner, %s, did not answer within %v, and the order has expired; see 'troupe groups status'", owner.Name, o.wait)
	case err != nil:
		return partial(1, fmt.Errorf("the order is stored, but its answer is unknown: %w", err))
	case !answer.Accepted:
		return fmt.Errorf("%s released nothing: %s", owner.Name, answer.Error)
	case answer.Error != "":
		return partial(1, fmt.Errorf("%s has taken the order, and has yet to set the record aside: %s", owner.Name, answer.Error))
	}
	return c.result(struct {
		troupe.TopicPartition
		Offset int64  `json:"offset"`
		Action string `json:"action"`
		Owner  string `json:"owner"`
	}{order.TopicPartition, order.Offset, order.Action, owner.Name}, "%s released %v at offset %d, by %s.", owner.Name, o.scope, order.Offset, order.Action)
}
