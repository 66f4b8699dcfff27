package interop_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
)

// job is one record that a client has handled.
type job struct {
	position
	client string
}

// With one partition, all three take records from the same log, and from the same batches.
func TestTroupeSharesAQueueWithJavaAndFranzGo(t *testing.T) {
	c := testcluster.Real(t)
	if c.FeatureLevel("share.version") < 2 {
		t.Skip("the brokers lack share groups with dead-letter topics")
	}
	t.Parallel()
	r := rig.New(t, c, 1)
	var jobs rig.Log[job]
	handlerOf := func(client string) func(int32, int64) {
		return func(partition int32, offset int64) { jobs.Add(job{position{partition, offset}, client}) }
	}
	fed := 0
	// feedUntil sends batches until each of the clients has handled some of those. It waits for every record.
	feedUntil := func(clients ...string) {
		from := len(jobs.All())
		rig.Eventually(t, "each client has records", func() bool {
			r.Feed(50)
			fed += 50
			counts := map[string]int{}
			for _, j := range jobs.WaitLen(t, fed)[from:] {
				counts[j.client]++
			}
			for _, client := range clients {
				if counts[client] < 20 {
					return false
				}
			}
			return true
		})
	}

	cfg := troupe.Config{Brokers: r.Brokers(), Group: r.Group, Topics: []string{r.Topic}, Concurrency: 4, Logger: r.Config().Logger}
	cfg.Membership.Protocol = troupe.ShareProtocol
	handler := troupe.Each(func(_ context.Context, record troupe.Record) error {
		time.Sleep(20 * time.Millisecond) // slow jobs leave the rest of a batch to others
		handlerOf("troupe")(record.Partition, record.Offset)
		return nil
	})
	first := r.Start(cfg, handler)
	feedUntil("troupe")

	ctx, cancel := context.WithCancel(t.Context())
	var peers sync.WaitGroup
	t.Cleanup(func() { cancel(); peers.Wait() })
	stopped := func(err error) {
		if ctx.Err() == nil {
			t.Errorf("a peer stopped: %v", err)
		}
	}
	peers.Go(func() { stopped(verifiable(ctx, r, "VerifiableShareConsumer", nil, handlerOf("java"))) })
	peers.Go(func() {
		opts := []kgo.Opt{kgo.SeedBrokers(r.Brokers()...), kgo.ShareGroup(r.Group), kgo.ConsumeTopics(r.Topic), kgo.FetchMaxWait(heartbeat)}
		stopped(poll(ctx, opts, handlerOf("franz-go")))
	})
	feedUntil("java", "franz-go")
	feedUntil("troupe", "java", "franz-go")
	first.Close()
	r.Start(cfg, handler)
	feedUntil("troupe", "java", "franz-go")

	rig.Eventually(t, "every record is acknowledged", func() bool { return c.ShareGroupIsDone(r.Group, r.Topic, 1) })
	handled, counts := map[position]bool{}, map[string]int{}
	for _, j := range jobs.All() {
		handled[j.position] = true
		counts[j.client]++
	}
	t.Logf("%d records: %v", fed, counts)
	rig.Equal(t, "records handled", len(handled), fed)
	rig.Equal(t, "calls", len(jobs.All()), fed)
}
