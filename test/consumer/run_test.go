package consumer_test

import (
	"context"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
)

func TestRunHandlesEveryRecordOnceAndCommitsOnStop(t *testing.T) {
	for _, protocol := range []troupe.Protocol{troupe.ClassicProtocol, troupe.ConsumerProtocol} {
		t.Run(string(protocol), func(t *testing.T) {
			r := fed(t, 6, 500)
			r.Use(protocol)
			var sink rig.Sink
			ctx, cancel := context.WithCancel(t.Context())
			result := make(chan error)
			go func() { result <- troupe.Run(ctx, r.Config(), sink.Handler()) }()
			sink.Exactly(t, 6, 500)
			cancel()
			is(t, <-result, nil)
			equal(t, "committed", r.Offsets(), r.Ends(r.Topic))
		})
	}
}

func TestMembersThatJoinAndLeaveRepeatNothing(t *testing.T) {
	for _, protocol := range []troupe.Protocol{troupe.ClassicProtocol, troupe.ConsumerProtocol} {
		t.Run(string(protocol), func(t *testing.T) {
			r := fed(t, 6, 200)
			r.Use(protocol)
			var sink rig.Sink
			first := r.Start(r.Config(), sink.Handler())
			sink.WaitLen(t, 1)
			second := r.Start(r.Config(), sink.Handler())
			rig.Eventually(t, "the second member has its share", func() bool { return len(second.Snapshot().Partitions) == 3 })
			r.Feed(200)
			first.Close()
			r.Feed(200)
			sink.Exactly(t, 6, 600)
			second.Close()
			sink.Exactly(t, 6, 600)
		})
	}
}
