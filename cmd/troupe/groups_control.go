package main

import (
	"context"
	"fmt"
	"os"
	"os/user"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/control"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/stream"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// controlled is a session on the control topic of one group.
type controlled struct {
	*session
	group string
	topic control.Topic
	board control.Board
}

// controlling completes a command that takes a group, and needs its control topic.
func (g *globals) controlling(cmd *cobra.Command, run func(context.Context, *controlled) error) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = cobra.MaximumNArgs(1), g.completing(groupNames)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		app, err := g.load(strings.Join(args, ""))
		if err != nil {
			return err
		}
		// An order needs all replicas, and may safely be written twice.
		app.Producer = troupe.ProducerConfig{Acks: troupe.AcksAll, Idempotent: troupe.NotIdempotent}
		s, err := g.connectAs(ctx, app)
		if err != nil {
			return err
		}
		defer s.close()
		group, err := s.groupNamed(args)
		if err != nil {
			return err
		}
		name, view, err := envelope.Topics{Admin: s.Client}.Locate(ctx, envelope.ControlTopic(group))
		if err != nil {
			return err
		}
		if err := view.Topics[name].Err; err != nil {
			return fmt.Errorf("topic %q: %w; the group %q must have run with group_control: true, and this user needs Read on that topic", name, err, group)
		}
		return run(ctx, &controlled{session: s, group: group, topic: control.Topic{Log: clientLog{s.Client}, Name: name}})
	}
	return cmd
}

func (c *controlled) reports(ctx context.Context) ([]telemetry.Report, error) {
	if err := c.board.Update(ctx, c.topic); err != nil {
		return nil, fmt.Errorf("reading the members' reports: %w", err)
	}
	return c.board.Reports(), nil
}

// give stores orders, and returns the offset of the last.
func (c *controlled) give(ctx context.Context, orders ...kafka.Message) (int64, error) {
	sent, err := c.SendSync(ctx, troupe.To(c.topic.Name).Partition(control.Orders), orders...)
	if err != nil {
		return 0, fmt.Errorf("storing the order: %w", err)
	}
	return sent[len(sent)-1].Offset, nil
}

// giver names who runs the command, for the members' logs. Kafka does not vouch for it.
func giver() string {
	name := fmt.Sprint("uid ", os.Getuid())
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname() // the user alone will do
	return name + "@" + host
}

// clientLog reads a control topic through the public API.
type clientLog struct{ client *troupe.Client }

func (l clientLog) Bounds(ctx context.Context, tp troupe.TopicPartition) (start, end int64, err error) {
	starts, err := l.client.Offsets(ctx, troupe.Earliest, tp)
	if err != nil {
		return 0, 0, err
	}
	ends, err := l.client.Offsets(ctx, troupe.Latest, tp)
	return starts[tp], ends[tp], err
}

func (l clientLog) Fetch(ctx context.Context, tp troupe.TopicPartition, offset int64, maxWait time.Duration) (stream.Fetched, error) {
	fetched, err := l.client.Fetch(ctx, tp, offset, troupe.FetchOptions{MaxWait: maxWait})
	return stream.Fetched(fetched), err
}
