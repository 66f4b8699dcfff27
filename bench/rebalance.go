package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe/bench/internal/child"
)

const (
	feedInterval = 10 * time.Millisecond
	// slowestHeartbeat is franz-go's default. Each client's interval divides it.
	slowestHeartbeat = 3 * time.Second
	// pauseLimit is the longest wait between two records that does not count as a pause.
	pauseLimit = 10 * feedInterval
)

var (
	troupeMember     = client{"troupe", "troupe", "rebalance"}
	franzMember      = client{"franz-go", "franz", "rebalance"}
	franzQuickMember = client{"franz-go-1s-heartbeat", "franz", "rebalance-1s"}
)

// rebalanceSuite times a third member's joining and leaving, under the classic protocol.
func rebalanceSuite(ctx context.Context, h *harness) (report, error) {
	clients, err := h.chooseClients(ctx, []client{troupeMember, franzMember, franzQuickMember})
	if err != nil {
		return report{}, err
	}
	topic, stop, err := feedSteadily(ctx, h.brokers)
	if err != nil {
		return report{}, err
	}
	defer stop()
	took, moved, kept := new(grid), new(grid), new(grid)
	for run := range h.runs {
		// Members hear of a change at their next heartbeat, so the runs spread it evenly over the interval.
		idle := slowestHeartbeat + slowestHeartbeat*time.Duration(2*run+1)/time.Duration(2*h.runs)
		for _, c := range clients {
			result, err := h.execute(ctx, c, child.Job{Group: "troupe-bench-" + rand.Text(), Topic: topic, Partitions: standardPartitions, Idle: idle})
			if err != nil {
				return report{}, err
			}
			for i, change := range []child.Change{result.Join, result.Leave} {
				name := []string{"joins", "leaves"}[i]
				took.add(c, name, change.Took.Seconds()*1e3)
				moved.add(c, name, change.MovedGap.Seconds()*1e3)
				kept.add(c, name, change.KeptGap.Seconds()*1e3)
				log.Printf("run %d  %-21s %-6s %+v", run+1, c.name, name, change)
			}
		}
	}
	return report{markdown: fmt.Sprintf(
		"A third member joins two, and later leaves. Each of %d partitions gets a record every %v. "+
			"Troupe heartbeats every second by default, and franz-go every three. A cell is the median of %d runs, with half their range; "+
			"the runs spread the change evenly over a heartbeat interval.\n\n", standardPartitions, feedInterval, h.runs) +
		took.table("ms until moved partitions flow", "%.0f").String() +
		moved.table("longest gap of a moved partition, ms", "%.0f").String() +
		kept.table("longest gap of any other, ms", "%.0f").String() +
		rebalanceTargets(took, kept).String()}, nil
}

func rebalanceTargets(took, kept *grid) table {
	t := table{{"target", "measured", "wanted", ""}}
	if !slices.Contains(took.rows, troupeMember) {
		return t
	}
	for _, change := range took.columns {
		for _, peer := range took.rows[1:] {
			ratio := took.median(troupeMember, change) / took.median(peer, change)
			row := []string{fmt.Sprintf("a member %s: time over that of %s", change, peer.name), fmt.Sprintf("%.2f", ratio), "", ""}
			if peer == franzMember {
				row[2], row[3] = "at most 0.5", verdict(ratio <= 0.5)
			}
			t = append(t, row)
		}
		worst, limit := slices.Max(kept.samples[cell{troupeMember, change}]), pauseLimit.Seconds()*1e3
		t = append(t, []string{
			fmt.Sprintf("a member %s: the other partitions' longest gap in any run, ms", change),
			fmt.Sprintf("%.0f", worst), fmt.Sprintf("at most %.0f", limit), verdict(worst <= limit),
		})
	}
	return t
}

// feedSteadily creates a topic, and feeds each partition until stop is called, which deletes it.
func feedSteadily(ctx context.Context, brokers []string) (topic string, stop func(), err error) {
	topic = "troupe-bench-steady-" + rand.Text()
	producer, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0), kgo.MetadataMinAge(100*time.Millisecond))
	if err != nil {
		return "", nil, err
	}
	admin := kadm.NewClient(producer)
	if _, err := admin.CreateTopic(ctx, standardPartitions, 1, map[string]*string{"min.insync.replicas": new("1")}, topic); err != nil {
		producer.Close()
		return "", nil, err
	}
	feeding, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ticks := time.Tick(feedInterval); feeding.Err() == nil; <-ticks {
			var records []*kgo.Record
			for partition := range int32(standardPartitions) {
				records = append(records, &kgo.Record{Partition: partition, Value: make([]byte, 100)})
			}
			if err := producer.ProduceSync(feeding, records...).FirstErr(); err != nil && !errors.Is(err, context.Canceled) {
				log.Printf("feeding %s: %v", topic, err)
			}
		}
	}()
	return topic, func() {
		cancel()
		<-done
		if _, err := admin.DeleteTopic(context.WithoutCancel(ctx), topic); err != nil {
			log.Printf("deleting %s: %v", topic, err)
		}
		producer.Close()
	}, nil
}
