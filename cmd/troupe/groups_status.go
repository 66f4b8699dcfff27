package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

func statusCommand(g *globals) *cobra.Command {
	return g.controlling(&cobra.Command{
		Use:   "status [GROUP]",
		Short: "Show each partition's state, owner, lag and error, as the members report them",
	}, showStatus)
}

type statusRow struct {
	troupe.TopicPartition
	State string `json:"state"`
	// Offset is that of the record that fails, or else the position.
	Offset *int64 `json:"offset"`
	Lag    *int64 `json:"lag"`
	Parked int    `json:"parked_keys"`
	Owner  string `json:"owner,omitempty"`
	// Reported is zero if no member has reported the partition.
	Reported time.Time `json:"reported,omitzero"`
	Quiet    bool      `json:"quiet,omitempty"`
	Error    string    `json:"error,omitempty"`
}

func (r statusRow) cells() []any {
	age := ""
	if !r.Reported.IsZero() {
		age = max(0, time.Since(r.Reported)).Round(time.Second).String()
	}
	if r.Quiet {
		age += " (quiet)"
	}
	return []any{r.Topic, r.Partition, r.State, r.Offset, r.Lag, r.Parked, r.Owner, age, r.Error}
}

func reportedRow(r telemetry.Report, p telemetry.Partition) statusRow {
	row := statusRow{
		TopicPartition: p.TopicPartition, State: string(p.State), Offset: known(p.Position), Lag: known(p.Lag),
		Owner: r.Name, Reported: r.At, Quiet: r.Quiet(),
	}
	if row.Quiet {
		row.Lag = nil
	}
	if p.Parked != nil {
		row.Parked = p.Parked.Keys
		if len(p.Parked.Oldest) > 0 {
			key := p.Parked.Oldest[0]
			row.Error = fmt.Sprintf("parked at offset %d: %s", key.Offset, key.Error)
		}
	}
	if f := p.Failure; f != nil && p.State != telemetry.Running && (f.Offset >= p.Position || p.Restore != nil) {
		row.Offset, row.Error = known(max(f.Offset, p.Position)), f.Error
	}
	return row
}

func showStatus(ctx context.Context, c *controlled) error {
	reports, err := c.reports(ctx)
	if err != nil {
		return err
	}
	pauses, err := c.topic.Pauses(ctx)
	if err != nil {
		return fmt.Errorf("reading the pauses: %w", err)
	}
	var rows []statusRow
	reported := map[troupe.TopicPartition]bool{}
	for _, r := range reports {
		for _, p := range r.Partitions {
			rows, reported[p.TopicPartition] = append(rows, reportedRow(r, p)), true
		}
	}
	// Kafka knows of the partitions that have no owner, or one that does not report.
	_, lags, lagErr := c.groupLag(ctx, c.group)
	if errors.Is(lagErr, kafka.GroupIDNotFound) {
		lagErr = nil
	} else if lagErr != nil {
		lagErr = fmt.Errorf("partitions that no member reports may be missing: %w", lagErr)
	}
	for _, lag := range lags {
		row := statusRow{TopicPartition: lag.TopicPartition, State: "unreported", Offset: lag.Committed, Lag: known(lag.Lag), Owner: lag.Member}
		if lag.Member == "" {
			row.State = "unowned"
		}
		if !reported[lag.TopicPartition] {
			rows = append(rows, row)
		}
	}
	slices.SortFunc(rows, func(a, b statusRow) int { return a.Compare(b.TopicPartition) })

	c.notef("Group %q has reports of %s.", c.group, counted(len(reports), "member"))
	for _, r := range reports {
		if r.Quiet() {
			c.notef("%s has been quiet for %v.", escaped(r.Name), r.Age().Round(time.Second))
		}
	}
	for _, pause := range pauses.List() {
		c.notef("%s paused %s at %s.", escaped(pause.By), escaped(pause.String()), pause.At.Format(time.RFC3339))
	}
	return cmp.Or(table(c.output, "TOPIC PARTITION STATE OFFSET LAG PARKED OWNER AGE ERROR", rows), partial(int64(len(rows)), lagErr))
}
