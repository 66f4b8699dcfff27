package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/kafka"
)

// groupsAtOnce is how many groups a listing asks about at a time.
const groupsAtOnce = 16

func groupsCommand(g *globals) *cobra.Command {
	list := g.connected(listGroups)
	cmd := &cobra.Command{Use: "groups", Short: "List groups with their lag, show one, steer it, and reset its offsets", Args: cobra.NoArgs, RunE: list}
	cmd.AddCommand(
		&cobra.Command{Use: "list", Short: "List the groups with their lag, as 'troupe groups' does", Args: cobra.NoArgs, RunE: list},
		&cobra.Command{
			Use:               "show [GROUP]",
			Short:             "Show a group's lag and owner for each partition; by default, the config's group",
			Args:              cobra.MaximumNArgs(1),
			ValidArgsFunction: g.completing(groupNames),
			RunE:              g.connected(showGroup),
		},
		resetCommand(g), statusCommand(g), pauseCommand(g), resumeCommand(g), releaseCommand(g),
	)
	return cmd
}

func groupNames(ctx context.Context, s *session) (names []string, _ error) {
	groups, err := s.Groups(ctx)
	for _, group := range groups {
		names = append(names, group.Name)
	}
	return names, err
}

// groupNamed returns the argument, or else the application's group.
func (s *session) groupNamed(args []string) (string, error) {
	if len(args) > 0 {
		return args[0], nil
	} else if s.app.Group == "" {
		return "", usagef("name the group, or its consumer with --consumer; 'troupe groups' lists them")
	}
	return s.app.Group, nil
}

type lagRow struct {
	troupe.TopicPartition
	Committed *int64 `json:"committed"`
	End       int64  `json:"end"`
	Lag       int64  `json:"lag"`
	Member    string `json:"member,omitempty"`
	Host      string `json:"host,omitempty"`
}

func (r lagRow) cells() []any {
	return []any{r.Topic, r.Partition, r.Committed, r.End, r.Lag, r.Member, r.Host}
}

// groupLag returns a group's lag on all of each topic that it has an offset or a partition in.
func (s *session) groupLag(ctx context.Context, name string) (group troupe.GroupDescription, rows []lagRow, err error) {
	group, err = s.DescribeGroup(ctx, name)
	if err != nil {
		return group, nil, err
	}
	lags, err := s.Lag(ctx, name)
	owners := map[troupe.TopicPartition]troupe.GroupMember{}
	for _, member := range group.Members {
		for _, tp := range member.Partitions {
			owners[tp] = member
		}
	}
	uncommitted := maps.Clone(owners)
	for _, lag := range lags {
		delete(uncommitted, lag.TopicPartition)
	}
	if err == nil && len(uncommitted) > 0 {
		var more []troupe.PartitionLag
		more, err = s.Lag(ctx, name, slices.Collect(maps.Keys(uncommitted))...)
		lags = append(lags, more...)
	}
	for _, lag := range lags {
		owner := owners[lag.TopicPartition]
		rows = append(rows, lagRow{lag.TopicPartition, known(lag.Committed), lag.End, lag.Lag, cmp.Or(owner.InstanceID, owner.ID), owner.Host})
	}
	slices.SortFunc(rows, func(a, b lagRow) int { return a.Compare(b.TopicPartition) })
	return group, rows, err
}

func totalLag(rows []lagRow) (total int64) {
	for _, row := range rows {
		total += row.Lag
	}
	return total
}

type groupRow struct {
	Group   string `json:"group"`
	State   string `json:"state"`
	Members int    `json:"members"`
	Lag     *int64 `json:"lag"`
}

func (r groupRow) cells() []any { return []any{r.Group, r.State, r.Members, r.Lag} }

func listGroups(ctx context.Context, s *session, _ []string) error {
	groups, err := s.Groups(ctx)
	if err != nil {
		return err
	}
	rows, failures := make([]groupRow, len(groups)), make([]error, len(groups))
	var asking errgroup.Group
	asking.SetLimit(groupsAtOnce)
	for i, summary := range groups {
		asking.Go(func() error {
			group, lags, err := s.groupLag(ctx, summary.Name)
			rows[i] = groupRow{Group: summary.Name, State: cmp.Or(group.State, summary.State), Members: len(group.Members)}
			if err == nil {
				rows[i].Lag = new(totalLag(lags))
			} else if !errors.Is(err, kafka.GroupIDNotFound) { // it has just gone, or is not one of consumers
				failures[i] = fmt.Errorf("the lag of %q is unknown: %w", summary.Name, err)
			}
			return nil
		})
	}
	_ = asking.Wait() // each has its own failure
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return cmp.Or(table(s.output, "GROUP STATE MEMBERS LAG", rows), partial(int64(len(rows)), errors.Join(failures...)))
}

func showGroup(ctx context.Context, s *session, args []string) error {
	name, err := s.groupNamed(args)
	if err != nil {
		return err
	}
	group, rows, err := s.groupLag(ctx, name)
	if errors.Is(err, kafka.GroupIDNotFound) {
		return fmt.Errorf("there is no group %q; 'troupe groups' lists them", name)
	} else if err != nil {
		return err
	}
	if !s.json {
		s.notef("Group %q is %s, with %s and a lag of %d.", name, group.State, counted(len(group.Members), "member"), totalLag(rows))
	}
	return table(s.output, "TOPIC PARTITION COMMITTED END LAG MEMBER HOST", rows)
}
