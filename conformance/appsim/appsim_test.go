//go:build unix

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"go.uber.org/goleak"

	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/internal/testpki"
)

func TestMain(m *testing.M) {
	becomeMemberIfAsked()
	goleak.VerifyTestMain(m)
}

// run returns the command's report, having checked its exit code.
func run(t *testing.T, wantCode int, args ...string) (r report) {
	t.Helper()
	var stdout bytes.Buffer
	if code := command(t.Context(), append(args, "-json"), &stdout, t.Output()); code != wantCode {
		t.Fatalf("the exit code is %d, not %d, with the report %s", code, wantCode, &stdout)
	}
	rig.Is(t, json.Unmarshal(stdout.Bytes(), &r), nil)
	return r
}

// requireWork keeps a run that did nothing from passing.
func requireWork(t *testing.T, r report, records int64, faults int) {
	t.Helper()
	rig.Equal(t, "acknowledged", r.Producers.Acknowledged, records)
	rig.Equal(t, "outputs", r.Pipeline.Outputs, r.Producers.InLog)
	rig.Equal(t, "groups", len(r.Groups), len(groupKinds))
	for _, g := range r.Groups {
		rig.Equal(t, g.Name+" had every record", g.Deliveries >= records, true)
	}
	for _, count := range r.Faults {
		faults -= count
	}
	rig.Equal(t, "faults that were left out", faults, 0)
	rig.Equal(t, "some transactions were aborted", r.Producers.Aborted > 0, true)
}

func TestGuaranteesHoldOnThreeBrokersUnderEachKindOfFault(t *testing.T) {
	testcluster.Real(t)
	r := run(t, held, "-records=100000", "-faults=12", "-broker-faults=1", "-duration=20s")
	requireWork(t, r, 100_000, 12)
	rig.Equal(t, "kinds of fault", len(r.Faults), len(memberFaults)+len(linkFaults)+1)
	rig.Equal(t, "members that gave up", r.Mishaps[memberGaveUp], 0)
}

// usersCluster wants TLS and SASL, and has a topic that its config file names.
type usersCluster struct {
	*testcluster.Cluster
	topic string
	args  []string
}

func newUsersCluster(t *testing.T) usersCluster {
	ca, dir := testpki.NewAuthority("ca"), t.TempDir()
	c := testcluster.StartFake(t, kfake.TLS(ca.Server("127.0.0.1")), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-256", "alice", "wonderland"),
		kfake.BrokerConfigs(map[string]string{"group.consumer.heartbeat.interval.ms": "250", "group.consumer.session.timeout.ms": "6000"}))
	trust := ca.Server("127.0.0.1")
	trust.RootCAs = ca.Pool()
	c.ClientOpts = []kgo.Opt{kgo.Dialer(nil), kgo.DialTLSConfig(trust), kgo.SASL(scram.Auth{User: "alice", Pass: "wonderland"}.AsSha256Mechanism())}
	topic, caFile, config := c.Topic(1), filepath.Join(dir, "ca.pem"), filepath.Join(dir, "troupe.yaml")
	rig.Is(t, os.WriteFile(caFile, ca.Cert, 0o600), nil)
	rig.Is(t, os.WriteFile(config, fmt.Appendf(nil, `
brokers: [%s]
group: billing
topics: [%s]
tls: {ca_file: %q}
sasl: {mechanism: SCRAM-SHA-256, username: alice, password: wonderland}
`, c.Brokers()[0], topic, caFile), 0o600), nil)
	return usersCluster{c, topic, []string{"-config", config, "-dir", dir, "-consumer-session=6s", "-records=2000", "-duration=3s"}}
}

func (c usersCluster) requireAsBefore(t *testing.T) {
	t.Helper()
	adm := kadm.NewClient(c.Client())
	topics, err := adm.ListTopics(t.Context())
	rig.Is(t, err, nil)
	rig.Equal(t, "topics", topics.Names(), []string{c.topic})
	groups, err := adm.ListGroups(t.Context())
	rig.Is(t, err, nil)
	rig.Equal(t, "groups", fmt.Sprint(groups.Groups()), "[]")
}

// onFirstCommit calls act, with the input's name, once the run is under way.
func (c usersCluster) onFirstCommit(t *testing.T, act func(input string)) {
	var acting sync.WaitGroup
	var once sync.Once
	t.Cleanup(acting.Wait)
	c.Fake.ControlKey(kmsg.EndTxn.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		id := req.(*kmsg.EndTxnRequest).TransactionalID
		prefix := strings.Join(strings.SplitAfter(id, "-")[:2], "")
		once.Do(func() { acting.Go(func() { act(prefix + "input") }) })
		return nil, nil, false
	})
}

func TestOnAUsersClusterOnlyMembersAreStruckAndNothingIsLeft(t *testing.T) {
	t.Parallel()
	c := newUsersCluster(t)
	r := run(t, held, append(c.args, "-faults=3")...)
	requireWork(t, r, 2000, 3)
	rig.Equal(t, "kinds of fault", slices.Sorted(maps.Keys(r.Faults)), slices.Sorted(slices.Values(memberFaults)))
	c.requireAsBefore(t)
}

func TestARecordThatNoProducerSentFailsTheRun(t *testing.T) {
	t.Parallel()
	c := newUsersCluster(t)
	stranger := c.Client()
	c.onFirstCommit(t, func(input string) { stranger.ProduceSync(t.Context(), &kgo.Record{Topic: input}) })
	r := run(t, broken, append(c.args, "-faults=0", "-client=franz-go")...)
	rig.Equal(t, "corrupt records", r.Producers.Corrupt, 1)
	rig.Equal(t, "violations", r.Violations, []string{"producers: the log differs from what they sent and were told"})
	requireWork(t, r, 2000, 0)
}

func TestAnInterruptedRunGivesNoVerdictAndCleansUp(t *testing.T) {
	c := newUsersCluster(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	c.onFirstCommit(t, func(string) { interrupt() })
	var stdout bytes.Buffer
	rig.Equal(t, "exit code", command(ctx, append(c.args, "-faults=3"), &stdout, t.Output()), incomplete)
	rig.Equal(t, "report", stdout.String(), "")
	c.requireAsBefore(t)
}

func TestBadArgumentsAreRefusedByName(t *testing.T) {
	for arg, want := range map[string]string{
		"-client=sarama": "-client", "-records=0": "-records", "-records=50000001": "-records", "-duration=0s": "-duration",
		"-faults=-1": "-faults", "-faults=61": "-duration", "troupe.yaml": "-config", "-config=missing.yaml": "missing.yaml",
	} {
		var stderr bytes.Buffer
		code := command(t.Context(), []string{"-dir", t.TempDir(), arg}, io.Discard, &stderr)
		if code != incomplete || !strings.Contains(stderr.String(), want) {
			t.Errorf("%s gave the exit code %d and %q", arg, code, &stderr)
		}
	}
}
