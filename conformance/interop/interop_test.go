// Package interop_test shares one group between Troupe and each other client, on real Kafka.
package interop_test

import (
	"context"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

const (
	partitions = 6
	// kip848 stands in an assignor's place for the consumer protocol.
	kip848 = "consumer"
)

// peer runs another client as a member of the rig's group until ctx ends, and then
// closes it. It starts at the earliest offset, and reports each record to handle.
type peer func(ctx context.Context, r *rig.Rig, assignor string, handle func(partition int32, offset int64)) error

func TestTroupeSharesAGroup(t *testing.T) {
	for _, client := range []struct {
		name      string
		run       peer
		assignors []string
	}{
		{"java", java, []string{"cooperative-sticky", "sticky", "range", "roundrobin", kip848}},
		{"franz-go", franz, []string{"cooperative-sticky", "sticky", "range", "roundrobin", kip848}},
		{"sarama", saramaGroup, []string{"cooperative-sticky", "sticky", "range", "roundrobin"}},
		{"kafka-go", kafkaGo, []string{"range", "roundrobin"}},
		{"librdkafka", librdkafka, []string{"cooperative-sticky", "range", "roundrobin", kip848}},
	} {
		for _, assignor := range client.assignors {
			for role, leads := range map[string]bool{"as leader": true, "as follower": false} {
				t.Run(client.name+"/"+assignor+"/"+role, func(t *testing.T) {
					t.Parallel()
					share(t, client.run, assignor, leads)
				})
			}
		}
	}
}

type position struct {
	partition int32
	offset    int64
}

type delivery struct {
	position
	byTroupe bool
}

// group is a topic that is fed in rounds of one record per partition, and what its readers have handled.
type group struct {
	*rig.Rig
	deliveries rig.Log[delivery]
	rounds     int64
}

// share has the second member join the first, and the first then leave. Whoever comes first leads.
func share(t *testing.T, run peer, assignor string, leads bool) {
	g := &group{Rig: rig.New(t, testcluster.Real(t), partitions)}
	var member *rig.Member
	startTroupe := func() (stop func()) {
		cfg := g.Config()
		if assignor == kip848 {
			cfg.Membership.Protocol = troupe.ConsumerProtocol
		} else {
			cfg.Membership.Assignors = []string{assignor}
		}
		member = g.Start(cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
			g.deliveries.Add(delivery{position{r.Partition, r.Offset}, true})
			return nil
		}))
		return member.Close
	}
	startPeer := func() (stop func()) {
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan struct{})
		go func() {
			defer close(done)
			err := run(ctx, g.Rig, assignor, func(partition int32, offset int64) { g.deliveries.Add(delivery{position{partition, offset}, false}) })
			if ctx.Err() == nil {
				t.Errorf("the peer stopped: %v", err)
			}
		}()
		stop = func() { cancel(); <-done }
		t.Cleanup(stop)
		return stop
	}
	first, second, before, after := startTroupe, startPeer, partitions, 0
	if !leads {
		first, second, before, after = second, first, after, before
	}

	stopFirst := first()
	g.feedUntilTroupeHas(before)
	stopSecond := second()
	g.feedUntilTroupeHas(partitions / 2)
	shared := g.rounds
	for range 3 {
		if got := g.round(); got != partitions/2 {
			t.Fatalf("Troupe went from half of the partitions to %d", got)
		}
	}
	// The peer's own guarantees cover its hand-over, so these records are judged before that.
	g.checkOnce(func(d delivery) bool { return d.offset >= shared })
	if joins := rig.Events[telemetry.Joined](member); assignor != kip848 && joins[len(joins)-1].Leader != leads {
		t.Fatalf("Troupe had the wrong role: %+v", joins)
	}
	stopFirst()
	g.feedUntilTroupeHas(after)
	stopSecond()
	g.checkOnce(func(d delivery) bool { return d.byTroupe })
}

// round feeds each partition a record, waits until none is missing, and returns how many of them Troupe handled.
func (g *group) round() (byTroupe int) {
	g.Feed(1)
	g.rounds++
	all := g.deliveries.Wait(g.T, "every record so far", func(all []delivery) bool {
		seen := map[position]bool{}
		for _, d := range all {
			seen[d.position] = true
		}
		return int64(len(seen)) == g.rounds*partitions
	})
	for _, d := range all {
		if d.byTroupe && d.offset == g.rounds-1 {
			byTroupe++
		}
	}
	return byTroupe
}

func (g *group) feedUntilTroupeHas(share int) {
	g.T.Helper()
	rig.Eventually(g.T, "Troupe has its share", func() bool { return g.round() == share })
}

// checkOnce fails the test if a record was handled again after a delivery that final picks.
func (g *group) checkOnce(final func(delivery) bool) {
	g.T.Helper()
	done := map[position]bool{}
	for _, d := range g.deliveries.All() {
		if done[d.position] {
			g.T.Fatalf("handled again: %+v", d)
		}
		done[d.position] = final(d)
	}
}
