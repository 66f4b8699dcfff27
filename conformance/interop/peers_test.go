package interop_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/IBM/sarama"
	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe/internal/rig"
)

// heartbeat is the Go peers' interval. It only makes the tests quicker.
const heartbeat = 200 * time.Millisecond

func java(ctx context.Context, r *rig.Rig, assignor string, handle func(int32, int64)) error {
	choice := []string{"--group-protocol", kip848}
	if assignor != kip848 {
		class := map[string]string{"cooperative-sticky": "CooperativeSticky", "sticky": "Sticky", "range": "Range", "roundrobin": "RoundRobin"}[assignor]
		choice = []string{"--group-protocol", "classic", "--assignment-strategy", "org.apache.kafka.clients.consumer." + class + "Assignor"}
	}
	return verifiable(ctx, r, "VerifiableConsumer", append(choice, "--reset-policy", "earliest"), handle)
}

// verifiable runs one of Kafka's consumers that print what they read.
func verifiable(ctx context.Context, r *rig.Rig, class string, args []string, handle func(int32, int64)) error {
	classpath, err := exec.Command("../../scripts/kafka", "classpath").Output()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "java", append([]string{
		"-Xmx128m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", strings.TrimSpace(string(classpath)), "org.apache.kafka.tools." + class,
		"--bootstrap-server", strings.Join(r.Brokers(), ","), "--group-id", r.Group, "--topic", r.Topic, "--verbose",
	}, args...)...)
	var stderr strings.Builder
	cmd.Stderr, cmd.WaitDelay = &stderr, rig.Patience
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	stdout, err := cmd.StdoutPipe()
	if err := errors.Join(err, cmd.Start()); err != nil {
		return err
	}
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		var event struct {
			Name      string
			Partition int32
			Offset    int64
		}
		if json.Unmarshal(lines.Bytes(), &event) == nil && event.Name == "record_data" {
			handle(event.Partition, event.Offset)
		}
	}
	return errors.Join(cmd.Wait(), fmt.Errorf("it wrote %q", &stderr))
}

func franz(ctx context.Context, r *rig.Rig, assignor string, handle func(int32, int64)) error {
	opts := []kgo.Opt{kgo.SeedBrokers(r.Brokers()...), kgo.ConsumerGroup(r.Group), kgo.ConsumeTopics(r.Topic), kgo.HeartbeatInterval(heartbeat), kgo.FetchMaxWait(heartbeat)}
	if assignor == kip848 {
		opts = append(opts, kgo.ServerSideBalancer())
	} else {
		opts = append(opts, kgo.Balancers(map[string]kgo.GroupBalancer{
			"cooperative-sticky": kgo.CooperativeStickyBalancer(), "sticky": kgo.StickyBalancer(), "range": kgo.RangeBalancer(), "roundrobin": kgo.RoundRobinBalancer(),
		}[assignor]))
	}
	return poll(ctx, opts, handle)
}

// poll runs a client of franz-go.
func poll(ctx context.Context, opts []kgo.Opt, handle func(int32, int64)) error {
	client, err := kgo.NewClient(opts...)
	if err != nil {
		return err
	}
	defer client.Close()
	for err == nil {
		fetches := client.PollFetches(ctx)
		fetches.EachRecord(func(record *kgo.Record) { handle(record.Partition, record.Offset) })
		err = fetches.Err()
	}
	return err
}

func saramaGroup(ctx context.Context, r *rig.Rig, assignor string, handle func(int32, int64)) error {
	config := sarama.NewConfig()
	config.Version, config.Consumer.Offsets.Initial, config.Consumer.Group.Heartbeat.Interval = sarama.V4_0_0_0, sarama.OffsetOldest, heartbeat
	config.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{map[string]sarama.BalanceStrategy{
		"cooperative-sticky": sarama.NewBalanceStrategyCooperativeSticky(), "sticky": sarama.NewBalanceStrategySticky(),
		"range": sarama.NewBalanceStrategyRange(), "roundrobin": sarama.NewBalanceStrategyRoundRobin(),
	}[assignor]}
	group, err := sarama.NewConsumerGroup(r.Brokers(), r.Group, config)
	if err != nil {
		return err
	}
	defer group.Close()
	for err == nil && ctx.Err() == nil {
		err = group.Consume(ctx, []string{r.Topic}, saramaHandler(handle))
	}
	return err
}

type saramaHandler func(int32, int64)

func (saramaHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (handle saramaHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		handle(message.Partition, message.Offset)
		session.MarkMessage(message, "")
	}
	return nil
}

func kafkaGo(ctx context.Context, r *rig.Rig, assignor string, handle func(int32, int64)) error {
	reader := kafkago.NewReader(kafkago.ReaderConfig{
		Brokers: r.Brokers(), GroupID: r.Group, Topic: r.Topic, HeartbeatInterval: heartbeat, MaxWait: time.Second,
		GroupBalancers: []kafkago.GroupBalancer{map[string]kafkago.GroupBalancer{
			"range": kafkago.RangeGroupBalancer{}, "roundrobin": kafkago.RoundRobinGroupBalancer{},
		}[assignor]},
	})
	defer reader.Close()
	for {
		message, err := reader.FetchMessage(ctx)
		if err != nil {
			return err
		}
		handle(int32(message.Partition), message.Offset)
		// kafka-go sends a commit that a rebalance has overtaken in its next generation, though the partition is no longer
		// its own. Waiting for each keeps that one from landing after the new owner's last. One that fails is only a repeat.
		_ = reader.CommitMessages(ctx, message)
	}
}

func librdkafka(ctx context.Context, r *rig.Rig, assignor string, handle func(int32, int64)) error {
	config := confluent.ConfigMap{"bootstrap.servers": strings.Join(r.Brokers(), ","), "group.id": r.Group, "auto.offset.reset": "earliest", "log_level": 4}
	if assignor == kip848 {
		config["group.protocol"] = kip848
	} else {
		config["partition.assignment.strategy"], config["heartbeat.interval.ms"] = assignor, int(heartbeat.Milliseconds())
	}
	consumer, err := confluent.NewConsumer(&config)
	if err != nil {
		return err
	}
	defer consumer.Close()
	for err = consumer.Subscribe(r.Topic, nil); err == nil && ctx.Err() == nil; {
		switch event := consumer.Poll(100).(type) {
		case *confluent.Message:
			handle(event.TopicPartition.Partition, int64(event.TopicPartition.Offset))
		case confluent.Error:
			err = event
		}
	}
	return err
}
