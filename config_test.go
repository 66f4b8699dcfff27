package troupe_test

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/schema"
)

const minimal = "brokers: [localhost:9092]\ngroup: billing\ntopics: [orders]\n"

func load(t testing.TB, text string) (troupe.Config, error) {
	path := filepath.Join(t.TempDir(), "troupe.yaml")
	rig.Is(t, os.WriteFile(path, []byte(text), 0o600), nil)
	return troupe.LoadConfig(path)
}

func mustLoad(t *testing.T, text string) troupe.Config {
	t.Helper()
	cfg, err := load(t, text)
	rig.Is(t, err, nil)
	return cfg
}

func TestYAMLFillsTheSameStructAsCode(t *testing.T) {
	cfg := mustLoad(t, `
brokers: [a:1, "[::1]:2"]
assign: {orders: [0, 1], prices: all}
start_at: 2026-01-02T03:04:05Z
start_offsets: {orders: {1: 0}}
memory_limit: 1.5GiB
drain_timeout: 0
reuse_buffers: true
api_versions: {fetch: 11, leave_group: 0}
restart:
  partition: &policy {max_restarts: 0, window: 1m, backoff: {min: 5ms}}
  manager: {<<: *policy, type: temporary}
`)
	policy := troupe.RestartPolicy{MaxRestarts: troupe.Zero, Window: time.Minute, Backoff: troupe.Backoff{Min: 5 * time.Millisecond}}
	temporary := policy
	temporary.Type = troupe.Temporary
	rig.Equal(t, "the config", cfg, troupe.Config{
		Brokers:      []string{"a:1", "[::1]:2"},
		Assign:       map[string]troupe.Partitions{"orders": {0, 1}, "prices": nil},
		StartAt:      troupe.At(time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)),
		StartOffsets: map[string]map[int32]int64{"orders": {1: 0}},
		MemoryLimit:  1536 * troupe.MiB,
		DrainTimeout: troupe.Zero,
		ReuseBuffers: true,
		APIVersions:  map[string]int16{"fetch": 11, "leave_group": 0},
		Restart:      troupe.RestartConfig{Partition: policy, Manager: temporary},
	})
	rig.Is(t, cfg.Validate(), nil)

	text, err := yaml.Marshal(cfg)
	rig.Is(t, err, nil)
	rig.Equal(t, "the config, written and read again", mustLoad(t, string(text)), cfg)
}

func TestAFileAsPeopleSaveItGivesTheSameConfig(t *testing.T) {
	const clean = minimal + "memory_limit: 8MiB\ncommit:\n  manual: true\n  interval: 2s\n"
	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":              "\ufeff" + clean,
		"blank lines":      "\n\n" + strings.ReplaceAll(clean, "\n", "  \n\n"),
		"document markers": "---\n" + clean + "---\n",
		"letter case":      strings.NewReplacer("brokers", "Brokers", "manual: true", "MANUAL: True", "MiB", " mib", "2s", "2S").Replace(clean),
		"no brackets":      strings.NewReplacer("[", "", "]", "").Replace(clean),
	} {
		rig.Equal(t, name, mustLoad(t, text), mustLoad(t, clean))
	}
}

func TestVariablesAreExpandedInsideValuesAfterParsing(t *testing.T) {
	t.Setenv("BROKERS", "a:1, b:2")
	t.Setenv("GROUP", "x\ntopics: [injected] # ${BROKERS}")
	t.Setenv("N", "4")
	cfg := mustLoad(t, "brokers: ${BROKERS}\ngroup: g-${GROUP}\nconcurrency: ${N}\ntopic_pattern: 'a$'\nrack: $${N}\n# ${UNSET}\n")
	rig.Equal(t, "the config", cfg, troupe.Config{
		Brokers: []string{"a:1", "b:2"}, Group: "g-x\ntopics: [injected] # ${BROKERS}", Concurrency: 4, TopicPattern: "a$", Rack: "${N}",
	})
}

func TestABadFileNamesTheKeyAndTheFix(t *testing.T) {
	for text, want := range map[string][2]string{
		"start-at: earliest":                     {"start-at", "start_at"},
		"restart: {partition: {max_restart: 1}}": {"restart.partition.max_restart", "max_restarts"},
		"client_id: ${TROUPE_UNSET}":             {"client_id", "TROUPE_UNSET"},
		"drain_timeout: 20":                      {"drain_timeout", "unit"},
		"drain_timeout: -1s":                     {"drain_timeout", "negative"},
		"memory_limit: 64M":                      {"memory_limit", "64MiB"},
		"memory_limit: 64":                       {"memory_limit", "at least 1MiB"},
		"concurrency: 0":                         {"concurrency", "between 1"},
		"concurrency: many":                      {"concurrency", "whole number"},
		"start_at: yesterday":                    {"start_at", "RFC 3339"},
		"failure: {then: ignore}":                {"failure.then", "hold, park, stop, skip"},
		"breaker: 5":                             {"breaker", "belongs under failure"},
		"failure: {min: 1s}":                     {"failure.min", "belongs under failure.backoff"},
		"failure: {backoff: 1s}":                 {"failure.backoff", "min, max"},
		"failure: hold":                          {"failure", "key: value"},
		"failure: {backoff: {min: 2s, max: 1s}}": {"failure.backoff", "above max"},
		"membership: {assignors: [best]}":        {"membership.assignors", "cooperative-sticky"},
		"api_versions: {fetch: 2}":               {"api_versions", "v4 to"},
		"api_versions: {fetsh: 11}":              {"api_versions", "Fetch"},
		"Group: other":                           {"group", "twice"},
		"{drain_timeout: 2m, membership: {rebalance_timeout: 1m}}": {"drain_timeout", "rebalance_timeout"},
	} {
		if text[0] == '{' {
			text = strings.ReplaceAll(text[1:len(text)-1], ", ", "\n")
		}
		_, err := load(t, minimal+text)
		if fault := new(troupe.ConfigError); !errors.As(err, &fault) || fault.Key != want[0] || !strings.Contains(fault.Problem, want[1]) {
			t.Errorf("%s: got %v, want the key %s and a mention of %q", text, err, want[0], want[1])
		}
	}
}

func TestAFileThatIsNotOneSmallDocumentIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "brokers",
		minimal + "---\n" + minimal:           "more than one",
		minimal + "group: again":              "already defined",
		"brokers:\n\t- a:1":                   "line 2 is indented with a tab",
		"```yaml\n" + minimal:                 "line 1 is a Markdown fence",
		minimal + "start_at:\u00a0earliest\n": "line 4 has a no-break space",
		strings.Repeat("# x\n", 2<<20):        "4 MiB",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "troupe.yaml") {
			t.Errorf("got %v, want the file's name and %q", err, want)
		}
	}
}

func TestAConfigIsAsStrictInsideTheApplicationsYAML(t *testing.T) {
	var app struct {
		Port  int           `yaml:"port"`
		Kafka troupe.Config `yaml:"kafka"`
	}
	rig.Is(t, yaml.Unmarshal([]byte("port: 1\nkafka: {brokers: [a:1], drain_timeout: 0}"), &app), nil)
	rig.Equal(t, "the config", app.Kafka, troupe.Config{Brokers: []string{"a:1"}, DrainTimeout: troupe.Zero})
	if err := yaml.Unmarshal([]byte("kafka: {broker: [a:1]}"), &app); !errors.As(err, new(*troupe.ConfigError)) {
		t.Fatalf("an unknown key gave %v", err)
	}
}

func TestABadConfigFailsWithEveryFaultBeforeAnySocketOpens(t *testing.T) {
	err := troupe.Run(t.Context(), troupe.Config{
		Brokers:        []string{"kafka://user:secret@host:9092"},
		Topics:         []string{"two words"},
		RequestTimeout: 30,
		Dialer: func(context.Context, string, string) (net.Conn, error) {
			t.Error("a socket was opened")
			return nil, net.ErrClosed
		},
	}, troupe.Handler{})
	for _, key := range []string{"brokers", "topics", "group", "request_timeout", "handler"} {
		if err == nil || !strings.Contains(err.Error(), "config: "+key+":") || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %s named and no secret", err, key)
		}
	}
}

func TestTheReferenceListsEveryKey(t *testing.T) {
	page, err := os.ReadFile("docs/config.md")
	rig.Is(t, err, nil)
	for _, key := range schema.Keys[troupe.AppConfig]() {
		// The restart policies share one table, and security has a page of its own.
		if parts := strings.SplitN(key, ".", 3); parts[0] == "restart" {
			key = parts[2]
		} else if parts[0] == "tls" || parts[0] == "sasl" {
			key = parts[0]
		}
		key = strings.TrimSuffix(strings.TrimSuffix(key, ".min"), ".max")
		if !strings.Contains(string(page), "| `"+key+"` |") {
			t.Errorf("docs/config.md has no row for %s", key)
		}
	}
}

func TestASchemeMustAgreeWithTLSAndSASL(t *testing.T) {
	const tls, sasl = "tls: {}\n", "sasl: {mechanism: scram-sha-256, username: a, password: b}\n"
	for _, c := range []struct{ brokers, security, fault string }{
		{"PLAINTEXT://a:1", "", ""},
		{"SASL_SSL://a:1,sasl_ssl://[::1]:2/", tls + sasl, ""},
		{"kafka+ssl://a:1", tls, ""},
		{"INTERNAL://a:1", sasl, ""},
		{"SASL_SSL://a:1", tls, "needs sasl"},
		{"a:1,kafka+ssl://b:2", "", "entry 2 has the scheme KAFKA+SSL, which needs tls"},
		{"SSL://a:1", tls + sasl, "without sasl"},
		{"SASL_PLAINTEXT://a:1", tls + sasl, "without tls"},
		{"https://a:443", tls, "REST endpoint"},
		{"SSL://a", tls, "host:port"},
	} {
		_, err := load(t, "brokers: "+c.brokers+"\n"+c.security)
		if (err == nil) != (c.fault == "") || err != nil && !strings.Contains(err.Error(), c.fault) {
			t.Errorf("%s with %q: got %v, want %q", c.brokers, c.security, err, c.fault)
		}
	}
}

func TestValuesMayBeAsTemplateToolsRenderThem(t *testing.T) {
	cfg := mustLoad(t, minimal+"memory_limit: 6.7108864e+07\nconcurrency: 4.0\nrequest_timeout: 1 minute\nstart_at: 2026-03-04 05:06:07Z\nstart_offsets: {orders: {0: 1.234567e+06}}")
	rig.Equal(t, "values", []int64{int64(cfg.MemoryLimit), int64(cfg.Concurrency), int64(cfg.RequestTimeout), cfg.StartOffsets["orders"][0]}, []int64{64 << 20, 4, 60e9, 1234567})
	if _, err := load(t, minimal+"start_at: 2026-03-04 05:06:07"); err == nil || !strings.Contains(err.Error(), "zone") {
		t.Errorf("a time with no zone gave %v", err)
	}
}
