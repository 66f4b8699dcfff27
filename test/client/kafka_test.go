package client_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/testcluster"
)

func sortedLines(output string) []string {
	return slices.Sorted(strings.SplitSeq(strings.TrimSpace(output), "\n"))
}

func TestKafkasConsoleConsumerAndKcatReadEachCodecWithKeysWhereJavaPutsThem(t *testing.T) {
	s := on(t, testcluster.Real(t), 7)
	t.Parallel()
	brokers, client := strings.Join(s.Brokers(), ","), s.connect()
	const keys = 300
	value := strings.Repeat("compressible ", 100) // more than one lz4 block or snappy chunk per batch

	// Java's producer shows where each key belongs.
	java, input := s.Cluster.Topic(7), filepath.Join(t.TempDir(), "keys")
	var lines strings.Builder
	for i := range keys {
		fmt.Fprintf(&lines, "%s\t-\n", strings.Repeat("k", i%9)+strconv.Itoa(i))
	}
	is(t, os.WriteFile(input, []byte(lines.String()), 0o600), nil)
	stdin, err := os.Open(input)
	is(t, err, nil)
	defer stdin.Close()
	tool := exec.Command("../../scripts/kafka", "tool", "org.apache.kafka.tools.ConsoleProducer", "--bootstrap-server", brokers, "--topic", java, "--property", "parse.key=true")
	tool.Stdin, tool.Env = stdin, append(os.Environ(), "KAFKA_VERSION=") // the default release has this class
	output, err := tool.CombinedOutput()
	placed := s.ReadAll(java)
	if err != nil || len(placed) != keys {
		t.Fatalf("the console producer wrote %d records: %v\n%s", len(placed), err, output)
	}

	var want []string
	for _, codec := range codecs {
		var messages []troupe.Message
		for _, r := range placed {
			messages = append(messages, troupe.Message{Key: r.Key, Value: []byte(value + "."), Headers: troupe.NewHeaders(troupe.Header{Key: "codec", Value: []byte(codec)})})
			want = append(want, fmt.Sprintf("Partition:%d\tcodec:%s\t%s\t%s.", r.Partition, codec, r.Key, value))
		}
		_, err := client.SendSync(s.ctx, s.to.Compression(codec), slices.Concat(messages, messages)...)
		is(t, err, nil)
	}
	want = slices.Sorted(slices.Values(slices.Concat(want, want)))

	console := testcluster.Tool(t, "org.apache.kafka.tools.consumer.ConsoleConsumer", "--bootstrap-server", brokers, "--topic", s.Topic,
		"--from-beginning", "--max-messages", strconv.Itoa(len(want)), "--timeout-ms", "60000",
		"--formatter-property", "print.partition=true", "--formatter-property", "print.headers=true", "--formatter-property", "print.key=true")
	equal(t, "the console consumer read what was sent", slices.Equal(sortedLines(console), want), true)

	kcat, err := exec.Command("kcat", "-C", "-e", "-q", "-b", brokers, "-t", s.Topic, "-X", "check.crcs=true", "-f", `Partition:%p\t%h\t%k\t%s\n`).Output()
	is(t, err, nil)
	equal(t, "kcat read what was sent", slices.Equal(sortedLines(strings.ReplaceAll(string(kcat), "codec=", "codec:")), want), true)
}

// The two parts share a cluster, since starting one is slow.
func TestOnAClusterOfItsOwn(t *testing.T) {
	k := testcluster.StartKafka(t, 3, "")
	t.Run("the older transaction protocol is chosen where the cluster has only that", func(t *testing.T) {
		if k.FeatureLevel("transaction.version") > 1 {
			testcluster.Tool(t, "org.apache.kafka.tools.FeatureCommand", "--bootstrap-server", k.Brokers()[0], "downgrade", "--feature", "transaction.version=1")
		}
		for _, test := range []func(*testing.T, *stage, func(*troupe.Config)){recordsAndOffsetsCountOnlyIfCommitted, secondProducerFencesFirst} {
			s := on(t, k.Cluster, 1)
			test(t, s, s.transactional(nil))
		}
	})
	t.Run("killing the leader mid-traffic leaves each record once and in order", func(t *testing.T) {
		s := on(t, k.Cluster, 3)
		client := s.connect(producing(troupe.ProducerConfig{BatchSize: 4 * troupe.KiB, BufferLimit: 256 * troupe.KiB}), func(cfg *troupe.Config) { cfg.Logger = zap.NewNop() })
		cluster, err := client.Metadata(s.ctx, s.Topic)
		is(t, err, nil)
		partition := cluster.Topics[s.Topic].Partitions[0]
		equal(t, "replicas", len(partition.Replicas), 3)

		var futures []troupe.Future
		underWay, killed, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
		go func() {
			defer close(done)
			for left := 20_000; left > 0; {
				i := len(futures)
				futures = append(futures, client.Send(s.ctx, s.to.Partition(int32(i%3)), numbered(i, 100)))
				if i == 20_000 {
					close(underWay)
				}
				select {
				case <-killed:
					left--
				default:
				}
			}
		}()
		<-underWay
		k.Kill(int(partition.Leader))
		start := time.Now()
		close(killed)
		<-done
		is(t, client.Flush(s.ctx), nil)
		t.Logf("%d records; the last was acknowledged %v after the kill", len(futures), time.Since(start))
		s.inLogOnceAndInOrder(futures)
	})
}
