package main

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
)

type lines struct{ rig.Log[string] }

func (l *lines) Write(line []byte) (int, error) {
	l.Add(strings.TrimSpace(string(line)))
	return len(line), nil
}

func TestItTakesOverFromARunningMemberAtTheCommittedOffsets(t *testing.T) {
	r := rig.New(t, testcluster.New(t), 2)
	r.Feed(3)
	old := r.Client(kgo.ConsumerGroup(r.Group), kgo.ConsumeTopics(r.Topic), kgo.HeartbeatInterval(100*time.Millisecond))
	ctx, stop := context.WithTimeout(t.Context(), rig.Patience)
	defer stop()
	for read := 0; read < 2*3 && ctx.Err() == nil; {
		read += old.PollFetches(ctx).NumRecords()
	}
	rig.Is(t, old.CommitUncommittedOffsets(ctx), nil)

	var out lines
	result := make(chan error)
	go func() {
		result <- run(ctx, []string{"-from=franz-go", "-brokers", strings.Join(r.Brokers(), ","), "-group", r.Group, "-topic", r.Topic}, &out)
	}()
	out.WaitLen(t, 1)
	old.Close()
	out.WaitLen(t, 2)
	r.Feed(1)
	records := slices.Sorted(slices.Values(out.WaitLen(t, 4)[2:]))
	stop()
	rig.Is(t, <-result, nil)
	rig.Equal(t, "records", records, []string{r.Topic + "-0 at 3", r.Topic + "-1 at 3"})
}
