package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/schema"
)

const positionHelp = `A POSITION is one of:
  earliest, latest       an end of the log
  1234                   that offset
  -10                    that many offsets before the end
  15m, 2h30m             the first record since that long ago
  2026-01-02T15:04:05Z   the first record at or after that time`

// position is a flag's place in a log: an origin, or else an offset, which if negative counts from the end.
type position struct {
	text   string
	origin troupe.Origin
	offset int64
}

func (p *position) register(cmd *cobra.Command, name, usage string) {
	cmd.Flags().Var(p, name, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions([]string{"earliest", "latest"}, cobra.ShellCompDirectiveNoFileComp))
}

func (p *position) String() string { return p.text }

func (*position) Type() string { return "POSITION" }

func (p *position) Set(text string) error {
	*p = position{text: text}
	if end := troupe.Origin(strings.ToLower(text)); end == troupe.Earliest || end == troupe.Latest {
		p.origin = end
	} else if text == "-0" {
		p.origin = troupe.Latest
	} else if offset, err := strconv.ParseInt(text, 10, 64); err == nil {
		p.offset = offset
	} else if at, err := parseMoment(text); err == nil {
		p.origin = troupe.At(at)
	} else {
		return errors.New("write earliest, latest, an offset, -N, an age such as 15m, or a time with its zone such as 2026-01-02T15:04:05Z")
	}
	return nil
}

// parseMoment reads an age or a time.
func parseMoment(text string) (time.Time, error) {
	if ago, err := schema.ParseDuration(text); err == nil {
		return time.Now().Add(-ago.Abs()), nil
	}
	return schema.ParseTime(text)
}

// moment is a flag's time.
type moment struct {
	text string
	time.Time
}

func (m *moment) String() string { return m.text }

func (*moment) Type() string { return "TIME" }

func (m *moment) Set(text string) error {
	at, err := parseMoment(text)
	if err != nil {
		return errors.New("write an age such as 15m, or a time with its zone such as 2026-01-02T15:04:05Z")
	}
	*m = moment{text, at}
	return nil
}

type offsets = map[troupe.TopicPartition]int64

// bounds returns the first offset and the end of each partition.
func (s *session) bounds(ctx context.Context, partitions []troupe.TopicPartition) (starts, ends offsets, err error) {
	starts, err = s.Offsets(ctx, troupe.Earliest, partitions...)
	if err == nil {
		ends, err = s.Offsets(ctx, troupe.Latest, partitions...)
	}
	return starts, ends, err
}

// resolve finds the position in each partition. An offset that a log lacks is an error, never another offset.
func (p *position) resolve(ctx context.Context, s *session, partitions []troupe.TopicPartition) (offsets, error) {
	if p.origin != "" {
		return s.Offsets(ctx, p.origin, partitions...)
	}
	starts, ends, err := s.bounds(ctx, partitions)
	if err != nil {
		return nil, err
	}
	found := offsets{}
	for _, tp := range partitions {
		found[tp] = p.offset
		if p.offset < 0 {
			found[tp] = max(starts[tp], ends[tp]+p.offset)
		} else if p.offset < starts[tp] || p.offset > ends[tp] {
			return nil, fmt.Errorf("%v has no offset %d: its log starts at %d and ends at %d; choose another, or other partitions with --partition", tp, p.offset, starts[tp], ends[tp])
		}
	}
	return found, nil
}

// partitionsOf lists the topics' partitions, or if there are numbers just those, which each topic must have.
func (s *session) partitionsOf(ctx context.Context, topics []string, numbers []int32) ([]troupe.TopicPartition, error) {
	topics = slices.Compact(slices.Sorted(slices.Values(topics)))
	all, err := s.Partitions(ctx, topics...)
	if err != nil || len(numbers) == 0 {
		return all, err
	}
	for _, topic := range topics {
		for _, number := range numbers {
			if !slices.Contains(all, troupe.TopicPartition{Topic: topic, Partition: number}) {
				return nil, fmt.Errorf("topic %q has no partition %d; 'troupe topics show %[1]s' lists them", topic, number)
			}
		}
	}
	return slices.DeleteFunc(all, func(tp troupe.TopicPartition) bool { return !slices.Contains(numbers, tp.Partition) }), nil
}
