package troupetest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/troupe-go/troupe"
)

// The names that are used where a config gives none.
const (
	DefaultGroup = "test"
	DefaultTopic = "test"
)

// Cluster is a Kafka cluster in memory, which lasts as long as a test.
type Cluster struct {
	// Patience is how long a method waits before it fails the test: an hour of
	// virtual time under [Run], and otherwise half a minute.
	Patience time.Duration

	t         testing.TB
	broker    *kfake.Cluster
	network   kfake.VirtualNetwork
	client    *troupe.Client
	consumers []*Consumer
}

// Run calls test with a new cluster, inside a testing/synctest bubble. Use the t
// that it is given. Virtual time stands still while any goroutine waits for a real
// socket, so for a handler that keeps one open, use [NewCluster].
func Run(t *testing.T, test func(t *testing.T, k *Cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		k := NewCluster(t)
		k.Patience = time.Hour
		test(t, k)
	})
}

// NewCluster starts a cluster on the caller's clock: real time, or that of the caller's own synctest bubble.
func NewCluster(t testing.TB) *Cluster {
	t.Helper()
	k := &Cluster{t: t, Patience: 30 * time.Second}
	var err error
	k.broker, err = kfake.NewCluster(kfake.Ports(9092), kfake.ListenFn(k.network.Listen),
		kfake.DefaultNumPartitions(1), kfake.GroupMinSessionTimeout(time.Millisecond))
	k.must("starting the cluster", err)
	t.Cleanup(k.broker.Close)
	k.client = k.Connect(troupe.Config{})
	return k
}

func (k *Cluster) must(doing string, err error) {
	k.t.Helper()
	if err != nil {
		k.t.Fatalf("%s: %v", doing, err)
	}
}

// Config returns cfg pointed at this cluster, with no TLS or SASL, for code that
// calls Run, Connect or deadletter.Open itself. Unless cfg says otherwise, it has a
// session timeout of 6s, looks for new topics every second, and logs warnings to the test.
// A share group gets share.allow_drops.
func (k *Cluster) Config(cfg troupe.Config) troupe.Config {
	cfg.Brokers, cfg.Dialer, cfg.TLS, cfg.SASL = k.broker.ListenAddrs(), k.network.DialContext, nil, nil
	cfg.MetadataInterval = cmp.Or(cfg.MetadataInterval, time.Second) // a first replay waits for it
	if shares(&cfg) {
		cfg.Share.AllowDrops = true // this broker has no backstop topics
	} else {
		cfg.Membership.SessionTimeout = cmp.Or(cfg.Membership.SessionTimeout, max(6*time.Second, 3*cfg.Membership.HeartbeatInterval))
	}
	if cfg.Logger == nil && cfg.LogHandler == nil {
		cfg.Logger = zaptest.NewLogger(k.t, zaptest.Level(zap.WarnLevel))
	}
	return cfg
}

func shares(cfg *troupe.Config) bool {
	return strings.EqualFold(string(cfg.Membership.Protocol), string(troupe.ShareProtocol))
}

// Connect returns a client of this cluster, for code under test that sends.
func (k *Cluster) Connect(cfg troupe.Config) *troupe.Client {
	k.t.Helper()
	client, err := troupe.Connect(k.t.Context(), k.Config(cfg))
	k.must("connecting", err)
	k.t.Cleanup(func() {
		ctx, cancel := k.waitContext()
		defer cancel()
		if err := client.Close(ctx); err != nil {
			k.t.Errorf("closing a client: %v", err)
		}
	})
	return client
}

// waitContext ends after Patience. It does not derive from the test's context, which has ended by the time of a cleanup.
func (k *Cluster) waitContext() (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(context.Background(), k.Patience, errors.New("the cluster's Patience of "+k.Patience.String()+" ran out"))
}

// CreateTopic creates a topic. One that is first named in Feed, Send or Start gets one partition.
func (k *Cluster) CreateTopic(topic string, partitions int32) {
	k.t.Helper()
	k.must("creating a topic", k.client.CreateTopic(k.t.Context(), troupe.TopicSpec{Name: topic, Partitions: partitions}))
}

func (k *Cluster) ensureTopic(topic string) {
	k.t.Helper()
	if k.broker.TopicInfo(topic) == nil {
		k.CreateTopic(topic, 1)
	}
}

// Values returns a message with no key for each value.
func Values(values ...string) []troupe.Message {
	messages := make([]troupe.Message, len(values))
	for i, value := range values {
		messages[i].Value = []byte(value)
	}
	return messages
}

// Keyed returns a message with the key for each value.
func Keyed(key string, values ...string) []troupe.Message {
	messages := Values(values...)
	for i := range messages {
		messages[i].Key = []byte(key)
	}
	return messages
}

// Feed appends the values to a topic. The nth value of each call goes to partition n, modulo their number.
func (k *Cluster) Feed(topic string, values ...string) {
	k.t.Helper()
	k.ensureTopic(topic)
	shares := make([][]string, len(k.broker.PartitionInfos(topic)))
	for i, value := range values {
		shares[i%len(shares)] = append(shares[i%len(shares)], value)
	}
	for partition, share := range shares {
		k.Send(troupe.To(topic).Partition(int32(partition)), Values(share...)...)
	}
}

// Send appends whole messages, and returns where they were written. Unless to names a partition, the default
// partitioner places each by its key.
func (k *Cluster) Send(to troupe.Target, messages ...troupe.Message) []troupe.Metadata {
	k.t.Helper()
	k.ensureTopic(to.Topic())
	written, err := k.client.SendSync(k.t.Context(), to, messages...)
	k.must("sending", err)
	return written
}

// Records returns what a topic holds, but for uncommitted transactions, by partition and then by offset.
func (k *Cluster) Records(topic string) (records []troupe.Record) {
	k.t.Helper()
	partitions, err := k.client.Partitions(k.t.Context(), topic)
	k.must("reading", err)
	for _, tp := range partitions {
		for r, err := range k.client.Stream(k.t.Context(), tp, troupe.StreamOptions{ToEnd: true}) {
			k.must("reading", err)
			records = append(records, r)
		}
	}
	return records
}

// AssertValues fails the test unless Records has exactly these values, in this order.
func (k *Cluster) AssertValues(topic string, want ...string) {
	k.t.Helper()
	var got []string
	for _, r := range k.Records(topic) {
		got = append(got, string(r.Value))
	}
	if !slices.Equal(got, want) {
		k.t.Errorf("topic %s holds %q, want %q", topic, got, want)
	}
}

// await polls until pending returns nil, and otherwise returns its last answer.
// The pause grows with the time waited, so that a virtual hour takes few polls.
func (k *Cluster) await(pending func() error) error {
	k.t.Helper()
	for began := time.Now(); ; time.Sleep(time.Millisecond + time.Since(began)/16) {
		if err := pending(); err == nil || time.Since(began) >= k.Patience {
			return err
		}
	}
}
