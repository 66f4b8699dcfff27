// Package testcluster gives tests a Kafka cluster: kfake by default, or the real one whose bootstrap list is in
// TROUPE_TEST_BROKERS. It talks to the cluster through franz-go, so that Troupe is never its own witness.
//
// Every method fails the test on an error, so call them from the test's goroutine. They return only once their
// effect is visible, and what they create is removed when the test ends.
package testcluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
)

const (
	brokersVariable = "TROUPE_TEST_BROKERS"
	patience        = 90 * time.Second
	retryPause      = 25 * time.Millisecond
)

// Cluster is a Kafka cluster that lasts as long as a test.
type Cluster struct {
	// Fake is the cluster itself when it is kfake, and nil when it is real.
	Fake *kfake.Cluster
	// Dial reaches the brokers. A client of a Virtual cluster must use it.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// ClientOpts go to every franz-go client that the methods make. Set them when the cluster needs SASL, say.
	ClientOpts []kgo.Opt

	t       testing.TB
	brokers []string
	shared  bool // it outlives the test, so the test's topics must be deleted
}

// New returns the real cluster if there is one, and otherwise three kfake brokers with the given options.
func New(t testing.TB, opts ...kfake.Opt) *Cluster {
	t.Helper()
	if os.Getenv(brokersVariable) != "" {
		return Real(t)
	}
	return Fake(t, opts...)
}

// Real returns the real cluster, and skips the test if there is none.
func Real(t testing.TB) *Cluster {
	t.Helper()
	brokers := os.Getenv(brokersVariable)
	if brokers == "" {
		t.Skip("needs real Kafka: set " + brokersVariable + " to what `scripts/kafka start 3` prints")
	}
	return At(t, strings.Split(brokers, ",")...)
}

// At returns a running cluster that outlives the test.
func At(t testing.TB, brokers ...string) *Cluster {
	return &Cluster{t: t, brokers: brokers, Dial: new(net.Dialer).DialContext, shared: true}
}

// Fake starts three kfake brokers on loopback. It skips the test in a run against real Kafka, where the test would
// show nothing new.
func Fake(t testing.TB, opts ...kfake.Opt) *Cluster {
	t.Helper()
	if os.Getenv(brokersVariable) != "" {
		t.Skip("needs kfake, and " + brokersVariable + " is set")
	}
	return StartFake(t, opts...)
}

// StartFake is Fake for a test that needs kfake in every run.
func StartFake(t testing.TB, opts ...kfake.Opt) *Cluster {
	t.Helper()
	// These match scripts/kafka.properties.
	quick := []kfake.Opt{
		kfake.GroupMinSessionTimeout(100 * time.Millisecond),
		kfake.BrokerConfigs(map[string]string{"group.consumer.heartbeat.interval.ms": "250"}),
	}
	fake, err := kfake.NewCluster(append(quick, opts...)...)
	if err != nil {
		t.Fatalf("start kfake: %v", err)
	}
	t.Cleanup(fake.Close)
	return &Cluster{t: t, brokers: fake.ListenAddrs(), Dial: new(net.Dialer).DialContext, Fake: fake}
}

// Virtual is Fake on an in-memory network. Call it inside a testing/synctest bubble, with the bubble's t.
// It has a broker for each of kfake.Ports, three by default; kfake.NumBrokers has no effect.
func Virtual(t testing.TB, opts ...kfake.Opt) *Cluster {
	t.Helper()
	network := new(kfake.VirtualNetwork)
	c := Fake(t, append([]kfake.Opt{kfake.Ports(9092, 9093, 9094), kfake.ListenFn(network.Listen)}, opts...)...)
	c.Dial = network.DialContext
	return c
}

// Brokers returns the bootstrap list.
func (c *Cluster) Brokers() []string { return slices.Clone(c.brokers) }

// Name returns a name for a group or a topic that no other test uses.
func (c *Cluster) Name(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:12]) }

// Client returns a franz-go client of the cluster. It produces to the partition that each record names, unless opts
// choose another partitioner.
func (c *Cluster) Client(opts ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	client := c.connect(opts...)
	c.t.Cleanup(client.Close)
	return client
}

func (c *Cluster) connect(opts ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	client, err := kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(c.brokers...),
		kgo.Dialer(c.Dial),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.DisableClientMetrics(),
	}, c.ClientOpts, opts)...)
	c.check("make a franz-go client", err)
	return client
}

// retry calls attempt until it succeeds or Kafka refuses for good. Each attempt has a new client, which therefore
// remembers no leader, partition count or topic id from before.
func (c *Cluster) retry(what string, attempt func(context.Context, *kgo.Client) error) {
	c.t.Helper()
	// The test's own context has already ended when a cleanup gets here.
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var cause error
	for ctx.Err() == nil {
		// Later versions of some requests name topics by id alone.
		client := c.connect(kgo.MaxVersions(kversion.V3_9_0()))
		err := attempt(ctx, client)
		client.Close()
		if refusal, ok := errors.AsType[*kerr.Error](err); err == nil || ok && !refusal.Retriable {
			c.check(what, err)
			return
		}
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		time.Sleep(retryPause)
	}
	c.check(what, fmt.Errorf("no success in %v: %w", patience, cause))
}

func (c *Cluster) check(what string, err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("%s: %v", what, err)
	}
}
