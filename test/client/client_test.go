package client_test

import (
	"context"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

// versions returns a function that tells the version of the latest request to each of the APIs.
func (s *stage) versions(apis ...kmsg.Key) func() map[string]int16 {
	var seen rig.Log[kmsg.Request]
	s.Fake.Control(func(req kmsg.Request) (kmsg.Response, error, bool) {
		if slices.Contains(apis, kmsg.Key(req.Key())) {
			seen.Add(req)
		}
		return nil, nil, false
	})
	return func() map[string]int16 {
		latest := map[string]int16{}
		for _, req := range seen.All() {
			latest[kmsg.NameForKey(req.Key())] = req.GetVersion()
		}
		return latest
	}
}

func TestConnectSaysWhyItFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := troupe.Connect(t.Context(), troupe.Config{
			Brokers: []string{"broker.test:9092"},
			Dialer:  func(context.Context, string, string) (net.Conn, error) { return nil, errBoom },
			Logger:  zap.NewNop(),
		})
		is(t, err, errBoom, "broker.test:9092", "request_timeout")
	})
}

func TestABadProducerConfigNamesItsKey(t *testing.T) {
	for key, p := range map[string]troupe.ProducerConfig{
		"producer.acks":              {Acks: troupe.AcksLeader, TransactionalID: "t"},
		"producer.compression":       {Compression: "brotli"},
		"producer.idempotent":        {Idempotent: troupe.Idempotent, Acks: troupe.AcksLeader},
		"producer.max_request_bytes": {MaxRequestBytes: 10},
		"producer.linger":            {Linger: time.Hour},
		"producer.buffer_limit":      {BufferLimit: 10},
		"producer.delivery_timeout":  {DeliveryTimeout: 30, Linger: troupe.Zero},
	} {
		_, err := troupe.Connect(t.Context(), troupe.Config{Brokers: []string{"broker.test:9092"}, Producer: p, Dialer: func(context.Context, string, string) (net.Conn, error) {
			t.Error("a socket was opened")
			return nil, errBoom
		}})
		equal(t, "key", as[*troupe.ConfigError](t, err).Key, key)
	}
}

func TestClosingAClientStopsItsConsumersCleanlyAndSendsWhatTheySent(t *testing.T) {
	s := anywhere(t, 2)
	s.Feed(50)
	client, copies := s.connect(), s.Cluster.Topic(1)
	cfg := s.Config()
	cfg.Brokers, cfg.Client, cfg.Commit.Interval = nil, client, time.Hour
	var sink rig.Sink
	copier := troupe.Each(func(ctx context.Context, r troupe.Record) error {
		client.Send(ctx, troupe.To(copies), r.Message())
		return sink.Handle(ctx, r)
	})
	first := s.Start(cfg, copier)
	sink.Exactly(t, 2, 50)
	first.Close()
	s.Feed(50)
	second := s.Start(cfg, copier)
	sink.Exactly(t, 2, 100)

	is(t, client.Close(s.ctx), nil)
	is(t, second.Result(), nil)
	equal(t, "committed", s.Offsets(), s.Ends(s.Topic))
	equal(t, "copies", len(s.ReadAll(copies)), 200)
	_, err := troupe.Start(s.ctx, cfg, copier)
	is(t, err, troupe.ErrClosed)
}

func TestAConsumerReportsTheConnectionTroubleOfItsClient(t *testing.T) {
	s := anywhere(t, 1)
	var l link
	var sink rig.Sink
	cfg := s.Config()
	cfg.Client = s.connect(l.attach)
	member := s.Start(cfg, sink.Handler())
	member.CatchUp()
	l.lose.Store(1)
	is(t, rig.Await[telemetry.ConnectionFailed](member, 1).Err, errBoom)
}

func TestACallsPinComesBeforeTheConfigsAndThatBeforeTheNegotiatedVersion(t *testing.T) {
	virtually(t, func(t *testing.T, s *stage) {
		client := s.connect(func(cfg *troupe.Config) { cfg.APIVersions = map[string]int16{"produce": 9, "fetch": 11} })
		seen := s.versions(kmsg.Produce, kmsg.Fetch, kmsg.ListOffsets)
		s.write(client, s.to, "a")
		s.stream(client, troupe.StreamOptions{ToEnd: true})
		equal(t, "versions", seen(), map[string]int16{"Produce": 9, "Fetch": 11, "ListOffsets": 7})
		synctest.Wait()

		var err error
		s.ctx, err = troupe.WithAPIVersions(s.ctx, map[string]int16{"produce": 5, "fetch": 7, "list_offsets": 3})
		is(t, err, nil)
		s.write(client, s.to, "b")
		equal(t, "values", s.stream(client, troupe.StreamOptions{ToEnd: true}), []string{"a", "b"})
		equal(t, "versions", seen(), map[string]int16{"Produce": 5, "Fetch": 7, "ListOffsets": 3})

		_, err = troupe.WithAPIVersions(s.ctx, map[string]int16{"produce": 2})
		says(t, err, "Produce v2")
	})
}

func TestAnOldBrokerIsServedAndAPinThatItLacksIsAnError(t *testing.T) {
	t.Parallel()
	s := on(t, testcluster.Fake(t, kfake.MaxVersions(kversion.V2_1_0())), 1)
	client := s.connect()
	ctx, err := troupe.WithAPIVersions(s.ctx, map[string]int16{"produce": 12})
	is(t, err, nil)
	s.write(client, s.to, "a")
	equal(t, "pinned", as[*troupe.VersionError](t, s.failure(client.Send(ctx, s.to, text("lost")))).Pinned, true)
	s.write(client, s.to, "b")
	is(t, s.begin(s.connect(s.transactional(nil)), "c").Commit(s.ctx), nil)
	fetched, err := client.Fetch(s.ctx, s.TP(0), 0, troupe.FetchOptions{})
	is(t, err, nil)
	equal(t, "values", valuesOf(fetched.Records), []string{"a", "b", "c"})
}
