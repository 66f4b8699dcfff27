package groups_test

import (
	"context"
	"flag"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
)

var churnRecords = flag.Int("churn.records", 100_000, "how many records Kafka's producer writes in each codec")

const churnPartitions = 12

func TestMembersThatComeAndGoReadKafkasOwnRecordsOnceAndInOrder(t *testing.T) {
	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		t.Run(codec, func(t *testing.T) {
			t.Parallel()
			c := testcluster.Real(t)
			topic, brokers := c.Topic(churnPartitions), strings.Join(c.Brokers(), ",")
			testcluster.Tool(t, "org.apache.kafka.tools.ProducerPerformance", "--topic", topic, "--throughput", "-1",
				"--num-records", strconv.Itoa(*churnRecords), "--payload-monotonic", "--producer-props",
				"bootstrap.servers="+brokers, "compression.type="+codec, "partitioner.class=org.apache.kafka.clients.producer.RoundRobinPartitioner")
			describe := []string{"--bootstrap-server", brokers, "--describe"}
			protocols := rig.Protocols(c)
			for _, protocol := range protocols {
				r := &rig.Rig{Cluster: c, T: t, Topic: topic, Group: c.Name("group"), Partitions: churnPartitions, Protocol: protocol}
				readWhileChurning(t, r, 1)
				if codec == "none" {
					byKey := *r
					byKey.Group = c.Name("by-key")
					readWhileChurning(t, &byKey, 16)
				}
				describe = append(describe, "--group", r.Group)
			}
			var lags []string
			for line := range strings.Lines(testcluster.Tool(t, "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand", describe...)) {
				if columns := strings.Fields(line); len(columns) > 5 && columns[1] == topic {
					lags = append(lags, columns[5])
				}
			}
			rig.Equal(t, "the lags that kafka-consumer-groups shows", strings.Join(lags, ""), strings.Repeat("0", len(protocols)*churnPartitions))
		})
	}
}

// churnKeys is how many keys there are under concurrency. A record's is its offset, modulo that.
const churnKeys = 100

func readWhileChurning(t *testing.T, r *rig.Rig, concurrency int) {
	total := int64(*churnRecords)
	var handled, allowed, wrong atomic.Int64
	cfg, keys := r.Config(), int64(1)
	if concurrency > 1 {
		cfg.Concurrency, keys = concurrency, churnKeys
	}
	var counts [churnPartitions][churnKeys]atomic.Int64
	seen := make([]atomic.Bool, total) // the producer numbers its values
	handler := troupe.Each(func(_ context.Context, record troupe.Record) error {
		n, err := strconv.ParseInt(string(record.Value), 10, 64)
		if err != nil || n >= total || seen[n].Swap(true) || counts[record.Partition][record.Offset%keys].Add(1) != record.Offset/keys+1 {
			wrong.Add(1)
		}
		if handled.Add(1) > allowed.Load() {
			time.Sleep(20 * time.Millisecond) // a trickle, so that every rebalance meets running calls and a backlog
		}
		return nil
	}).OrderedBy(func(record troupe.Record) []byte { return []byte{byte(record.Offset % keys)} })
	var members []*rig.Member
	join := func() { members = append(members, r.Start(cfg, handler)) }
	leave := func() { members[0].Close(); members = members[1:] }
	changes := []func(){join, join, join, leave, join, leave, join}
	for _, change := range changes {
		allowed.Add(total / int64(len(changes)+1))
		change()
		awaitShares(t, churnPartitions/len(members), members...)
	}
	rig.Equal(t, "the backlog outlasted the changes", handled.Load() < total, true)
	allowed.Store(total)
	rig.Eventually(t, "every record is handled", func() bool { return handled.Load() >= total })
	for range members {
		leave()
	}
	rig.Equal(t, "records handled", handled.Load(), total)
	rig.Equal(t, "records repeated or out of order", wrong.Load(), 0)
}
