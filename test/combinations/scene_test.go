package combinations_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/deadletter"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

const (
	partitions = 2
	// keys get perRun records each before each of the two runs.
	keys, perRun = 4, 3
	// runFor is how long a run lasts, in virtual time. It is the retry delay too, so a retry comes in the second run.
	runFor = 5 * time.Second
	// The record that fails is the second of its key.
	badKey, badRecord = 0, 1
)

// scene is a consumer with some features, its topic, and a downstream that refuses one record.
type scene struct {
	*rig.Rig
	features []string
	kind     string
	output   string
	store    offsetStore

	mended, throttled atomic.Bool
	refused, accepted rig.Log[string]
	events            rig.Log[telemetry.Event]
}

func newScene(t *testing.T, features []string) *scene {
	cluster := testcluster.Virtual(t, kfake.Ports(9092), kfake.SeedTopics(partitions, "topic-in", "out"),
		kfake.BrokerConfigs(map[string]string{"group.consumer.heartbeat.interval.ms": "1000"}))
	s := &scene{Rig: &rig.Rig{Cluster: cluster, T: t, Topic: "topic-in", Group: "g"}, features: features, kind: "Each", output: "out"}
	s.store.offsets = map[troupe.TopicPartition]troupe.StoredOffset{}
	for _, feature := range features {
		if handlers[feature] != nil {
			s.kind = feature
		}
	}
	return s
}

// has reports whether the scene has any of these features.
func (s *scene) has(features ...string) bool {
	return slices.ContainsFunc(features, func(f string) bool { return f == s.kind || slices.Contains(s.features, f) })
}

func (s *scene) config() troupe.Config {
	cfg := troupe.Config{
		Group: s.Group, Topics: []string{s.Topic}, Failure: troupe.FailureConfig{Backoff: troupe.Backoff{Max: time.Second}},
		Logger: zaptest.NewLogger(s.T, zaptest.Level(zap.WarnLevel)), Subscribers: []func(telemetry.Event){s.events.Add},
	}
	for _, feature := range s.features {
		if apply := settings[feature]; apply != nil {
			apply(s, &cfg)
		}
	}
	return cfg
}

func (s *scene) connected(cfg troupe.Config) troupe.Config {
	cfg.Brokers, cfg.Dialer = s.Brokers(), s.Dial
	return cfg
}

func (s *scene) handler() troupe.Handler {
	h := handlers[s.kind](s)
	if s.has("OrderedBy") {
		return h.OrderedBy(func(r troupe.Record) []byte { return []byte(keyIn(string(r.Value))) })
	}
	return h
}

// value is a JSON string, for the typed handler's sake.
func value(key, n int) string { return fmt.Sprintf(`"secret-%d/%d"`, key, n) }

func keyIn(value string) string { return value[:strings.IndexByte(value, '/')] }

func (s *scene) feed(run int) {
	var records []*kgo.Record
	for n := run * perRun; n < (run+1)*perRun; n++ {
		for key := range keys {
			k := fmt.Append(nil, "key-", key)
			r := &kgo.Record{Topic: s.Topic, Partition: troupe.PartitionFor(k, partitions), Key: k, Value: []byte(value(key, n))}
			if s.has("OrderedBy") {
				r.Key = r.Value // so only OrderedBy keeps the order
			}
			records = append(records, r)
		}
	}
	s.Produce(records...)
}

// downstream takes all of the values or none. Its calls differ in length, so that those which run at once overtake each other.
func (s *scene) downstream(values ...string) error {
	if s.has("breaker") && !s.throttled.Swap(true) {
		return troupe.Outage(200*time.Millisecond, errors.New("throttled"))
	}
	time.Sleep(time.Duration('9'-values[0][len(values[0])-2]) * time.Millisecond)
	if bad := value(badKey, badRecord); slices.Contains(values, bad) && !s.mended.Load() {
		s.refused.Add(bad)
		return errors.New("refused")
	}
	for _, v := range values {
		s.accepted.Add(v)
	}
	return nil
}

// emits says that the result is the output topic, and not what the downstream has accepted.
func (s *scene) emits() bool {
	return s.has("pipeline", "keyed actor") || s.has("transactional_id") && !s.has("Collect")
}

func (s *scene) handle(ctx context.Context, r troupe.Record) error {
	if s.emits() {
		if err := troupe.Emit(ctx, r, troupe.To(s.output).Partition(0), r.Message()); err != nil {
			return err
		}
	}
	return s.downstream(string(r.Value))
}

func (s *scene) handleBatch(ctx context.Context, b troupe.Batch) error {
	for r := range b.All() {
		if err := s.handle(ctx, r); err != nil {
			return troupe.FailedAt(r.Offset, err)
		}
	}
	return nil
}

// refusal returns the error of Start, or else the one that the first records cause.
func (s *scene) refusal() error {
	ctx, cancel := context.WithTimeout(s.T.Context(), runFor)
	defer cancel()
	c, err := troupe.Start(ctx, s.connected(s.config()), s.handler())
	if err != nil {
		return err
	}
	s.feed(0)
	err = c.Wait()
	for partition, offset := range s.Offsets() {
		rig.Equal(s.T, fmt.Sprint("the offset of partition ", partition), offset, 0)
	}
	return err
}

// run starts the consumer, and stops it after runFor.
func (s *scene) run() {
	ctx, stop := context.WithCancel(s.T.Context())
	defer stop()
	var consumer func() *troupe.Consumer
	ended := make(chan error, 1)
	if s.has("App") {
		app := troupe.NewApp(troupe.AppConfig{Config: s.connected(troupe.Config{}), Consumers: map[string]*troupe.Config{"c": new(s.config())}})
		app.Consume("c", s.handler())
		consumer = func() *troupe.Consumer { return app.Consumer("c") }
		go func() { ended <- app.Run(ctx) }()
	} else {
		c, err := troupe.Start(ctx, s.connected(s.config()), s.handler())
		rig.Is(s.T, err, nil)
		consumer = func() *troupe.Consumer { return c }
		go func() { ended <- c.Wait() }()
	}
	select {
	case err := <-ended:
		s.T.Fatalf("the consumer ended: %v", err)
	case <-time.After(runFor):
	}
	var err error
	if s.has("commit.manual") {
		err = consumer().Commit(ctx)
	}
	if s.has("group_control") {
		if reports, failure := troupe.GroupReports(ctx, consumer()); failure != nil || len(reports) != 1 {
			s.T.Errorf("got %d reports and the error %v, want this member's alone", len(reports), failure)
		}
	}
	stop()
	rig.Is(s.T, errors.Join(err, <-ended), nil)
}

// givesUp says that the policy passes the bad record.
func (s *scene) givesUp() bool { return s.has("then: skip", "then: dead_letter", "protocol: share") }

// replays says that the bad record is a dead letter after the first run, and is replayed for the second.
func (s *scene) replays() bool { return s.givesUp() && !s.has("then: skip", "retry_delays") }

// loses says that the bad record is never mended.
func (s *scene) loses() bool { return s.givesUp() && !s.replays() }

// play runs the consumer over a record that fails, and again once that is mended, and checks each run's result.
func (s *scene) play() {
	s.feed(0)
	s.run()
	if len(s.refused.All()) == 0 {
		s.T.Fatal("the bad record never reached the handler")
	}
	s.checkFirstRun()
	s.mended.Store(!s.loses())
	if s.replays() {
		s.checkAndReplayDeadLetter()
	}
	s.feed(1)
	s.run()
	s.checkResults()
	s.checkCommits()
	if s.has("then: dead_letter") && !s.replays() {
		s.checkAndReplayDeadLetter()
	}
	if s.has("dead_letter_key_id") {
		s.checkEncrypted()
	}
}

// ordered says that a key's records wait for each other.
func (s *scene) ordered() bool {
	switch {
	case s.has("protocol: share"), s.has("ordering: none") && !s.has("Actors", "Collect"):
		return false
	case s.has("Defer"):
		return s.has("concurrency") // otherwise the next record does not wait for the ack
	}
	return true
}

// checkFirstRun checks who has waited for the bad record.
func (s *scene) checkFirstRun() {
	accepted, goesOn := s.accepted.All(), s.givesUp() || s.has("retry_delays")
	for key := range keys {
		got := slices.Contains(accepted, value(key, perRun-1))
		switch {
		case goesOn, key != badKey && s.has("then: park"):
			rig.Equal(s.T, fmt.Sprintf("key %d has gone on", key), got, true)
		case key == badKey && s.ordered() && !s.has("ordering: none"):
			rig.Equal(s.T, "the bad record was overtaken", got, false)
		}
	}
}

// results returns each key's values, in the order in which they took effect.
func (s *scene) results() map[string][]string {
	values := s.accepted.All()
	if s.emits() {
		values = nil
		for _, r := range s.ReadAll(s.output) {
			values = append(values, string(r.Value))
		}
	}
	results := map[string][]string{}
	for _, v := range values {
		if s.has("keyed actor") {
			state := strings.Split(v, ",")
			v = state[len(state)-1]
			rig.Equal(s.T, "a key's state", state, append(results[keyIn(v)], v))
		}
		results[keyIn(v)] = append(results[keyIn(v)], v)
	}
	return results
}

// mayRepeat says that the first run's commit cannot list what has finished past the held record.
func (s *scene) mayRepeat() bool {
	holds := !s.givesUp() && !s.has("then: park", "retry_delays")
	return holds && s.has("Commit.Store") && s.has("concurrency", "ordering: none", "Defer")
}

func (s *scene) checkResults() {
	results := s.results()
	for key := range keys {
		var want, got []string
		for n := range 2 * perRun {
			if key != badKey || n != badRecord || !s.loses() {
				want = append(want, value(key, n))
			}
		}
		for _, v := range results[keyIn(want[0])] {
			if !s.mayRepeat() || !slices.Contains(got, v) {
				got = append(got, v)
			}
		}
		// A pipeline's output has no order between record keys, which OrderedBy makes all different here.
		if !s.ordered() || key == badKey && (s.has("retry_delays") || s.replays()) || s.has("pipeline") && s.has("OrderedBy") {
			slices.Sort(got)
		}
		rig.Equal(s.T, fmt.Sprint("the results of key ", key), got, want)
	}
}

func (s *scene) checkCommits() {
	switch {
	case s.has("protocol: share"):
		rig.Equal(s.T, "all is acknowledged", s.ShareGroupIsDone(s.Group, s.Topic, partitions), true)
	case s.has("Commit.Store"):
		for partition, end := range s.Ends(s.Topic) {
			rig.Equal(s.T, "the stored offset", s.store.offsets[s.TP(partition)].Next, end)
		}
	default:
		rig.Equal(s.T, "the committed offsets", s.Offsets(), s.Ends(s.Topic))
	}
}

func (s *scene) checkAndReplayDeadLetter() {
	ctx := s.T.Context()
	store, err := deadletter.Open(ctx, s.connected(s.config()), deadletter.Options{})
	rig.Is(s.T, err, nil)
	defer func() { rig.Is(s.T, store.Close(ctx), nil) }()
	var dead []string
	for entry, err := range store.Entries(ctx, deadletter.Filter{}) {
		rig.Is(s.T, err, nil)
		dead = append(dead, string(entry.Value))
	}
	rig.Equal(s.T, "the dead letters", dead, []string{value(badKey, badRecord)})
	_, err = store.Replay(ctx, deadletter.Filter{})
	rig.Is(s.T, err, nil)
}

func (s *scene) checkEncrypted() {
	for feature, topic := range map[string]string{
		"then: dead_letter": envelope.DeadLetterTopic(s.Group), "retry_delays": envelope.RetryTopic(s.Group, s.Topic, 1),
		"then: park": envelope.ParkedTopic(s.Group, s.Topic), "keyed actor": envelope.StateTopic(s.Group, "seen"),
	} {
		if !s.has(feature) {
			continue
		}
		stored := s.ReadAll(topic)
		readable := slices.ContainsFunc(stored, func(r *kgo.Record) bool {
			entry, _ := envelope.Decode(r.Value) // not all of these topics hold entries
			return bytes.Contains(r.Value, []byte("secret")) || bytes.Contains(entry.Value, []byte("secret"))
		})
		if len(stored) == 0 || readable {
			s.T.Errorf("%s has %d records; a value can be read without the key: %v", topic, len(stored), readable)
		}
	}
}

func (s *scene) ignored() (settings []string) {
	for _, e := range s.events.All() {
		if e, ok := e.(telemetry.SettingIgnored); ok {
			settings = append(settings, e.Setting)
		}
	}
	slices.Sort(settings)
	return slices.Compact(settings)
}
