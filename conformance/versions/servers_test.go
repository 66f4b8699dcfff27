package versions_test

import (
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/internal/wire"
)

const user, password = "alice", "wonderland"

// A server is real Kafka, or kfake posing as one release.
type server struct {
	name    string
	real    bool
	brokers int
	served  map[kmsg.Key]wire.Range
	// open returns a cluster on which to try an API.
	open func(t *testing.T, api kmsg.Key) *testcluster.Cluster
}

func (s server) serves(api kmsg.Key) bool {
	_, ok := s.served[api]
	return ok
}

func (s server) takes(api kmsg.Key, version int16) bool {
	if api == kmsg.IncrementalAlterConfigs && !s.serves(kmsg.ShareFetch) {
		return false // it is sent only for share groups
	}
	// With one broker, no leader can change.
	return s.serves(api) && s.served[api].Has(version) && (api != kmsg.OffsetForLeaderEpoch || s.brokers > 1)
}

func isSASL(api kmsg.Key) bool { return api == kmsg.SASLHandshake || api == kmsg.SASLAuthenticate }

func allServers(t *testing.T) (servers []server) {
	if os.Getenv("TROUPE_TEST_BROKERS") != "" {
		servers = append(servers, realKafka(t))
	}
	return append(servers,
		posing(t, "0.11", kversion.V0_11_0()), posing(t, "1.0", kversion.V1_0_0()), posing(t, "2.1", kversion.V2_1_0()),
		posing(t, "2.8", kversion.V2_8_0()), posing(t, "3.8", kversion.V3_8_0()), posing(t, "4.2", kversion.V4_2_0()))
}

func request[R kmsg.Response](t testing.TB, to kmsg.Requestor, req kmsg.Request) R {
	t.Helper()
	resp, err := to.Request(t.Context(), req)
	rig.Is(t, err, nil)
	return resp.(R)
}

func survey(t *testing.T, name string, c *testcluster.Cluster) server {
	client := c.Client(kgo.MaxVersions(kversion.V0_11_0()))
	s := server{name: name, served: map[kmsg.Key]wire.Range{}}
	s.brokers = len(request[*kmsg.MetadataResponse](t, client, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).Brokers)
	for _, api := range request[*kmsg.ApiVersionsResponse](t, client, kmsg.NewPtrApiVersionsRequest()).ApiKeys {
		s.served[kmsg.Key(api.ApiKey)] = wire.Range{Min: api.MinVersion, Max: api.MaxVersion}
	}
	return s
}

func realKafka(t *testing.T) server {
	s := survey(t, "Kafka", testcluster.Real(t))
	s.real, s.open = true, func(t *testing.T, _ kmsg.Key) *testcluster.Cluster { return testcluster.Real(t) }
	return s
}

// withSASL has real Kafka try SASL on a broker of the test's own, of the release in KAFKA_VERSION.
func withSASL(t *testing.T, s server) server {
	addr, unsecured := startWithSASL(t).Addr(1, 2), s.open
	s.open = func(t *testing.T, api kmsg.Key) *testcluster.Cluster {
		if isSASL(api) {
			return testcluster.At(t, addr)
		}
		return unsecured(t, api)
	}
	return s
}

func startWithSASL(t *testing.T) *testcluster.Kafka {
	jaas := t.TempDir() + "/jaas.conf"
	module := `KafkaServer { org.apache.kafka.common.security.plain.PlainLoginModule required user_` + user + `="` + password + `"; };`
	rig.Is(t, os.WriteFile(jaas, []byte(module), 0o600), nil)
	listeners := "listeners=PLAINTEXT://127.0.0.1:@PORT0@,SASL_PLAINTEXT://127.0.0.1:@PORT2@"
	if release := os.Getenv("KAFKA_VERSION"); release == "" || release >= "3" {
		listeners += ",CONTROLLER://127.0.0.1:@PORT1@\nlistener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT"
	}
	return testcluster.StartKafka(t, 1, listeners+"\nsasl.enabled.mechanisms=PLAIN\n", "-Djava.security.auth.login.config="+jaas)
}

func posing(t *testing.T, name string, release *kversion.Versions) server {
	s := survey(t, "kfake "+name, testcluster.StartFake(t, kfake.MaxVersions(release)))
	epochs := s.served[kmsg.OffsetForLeaderEpoch]
	if epochs.Max == 2 {
		s.served[kmsg.OffsetForLeaderEpoch] = wire.Range{Min: 2, Max: 2}
	}
	s.open = func(t *testing.T, api kmsg.Key) *testcluster.Cluster {
		switch {
		case isSASL(api):
			c := testcluster.StartFake(t, kfake.MaxVersions(release), kfake.EnableSASL(), kfake.Superuser("PLAIN", user, password))
			c.ClientOpts = []kgo.Opt{kgo.SASL(plain.Auth{User: user, Pass: password}.AsMechanism())}
			return c
		case api == kmsg.OffsetForLeaderEpoch && epochs.Max == 2:
			return withEpochsV2(t, s.served)
		}
		return testcluster.StartFake(t, kfake.MaxVersions(release))
	}
	return s
}

// withEpochsV2 has kfake answer OffsetForLeaderEpoch v2, which it lacks, as v3. The two responses are alike.
func withEpochsV2(t *testing.T, served map[kmsg.Key]wire.Range) *testcluster.Cluster {
	c := testcluster.StartFake(t)
	c.Fake.Control(func(req kmsg.Request) (kmsg.Response, error, bool) {
		c.Fake.KeepControl()
		switch resp := req.ResponseKind().(type) {
		case *kmsg.OffsetForLeaderEpochResponse:
			req.SetVersion(3)
		case *kmsg.ApiVersionsResponse:
			for _, api := range slices.Sorted(maps.Keys(served)) {
				resp.ApiKeys = append(resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: api.Int16(), MinVersion: served[api].Min, MaxVersion: served[api].Max})
			}
			return resp, nil, true
		}
		return nil, nil, false
	})
	return c
}
