package app_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
)

func TestAConsumerInheritsKeyByKey(t *testing.T) {
	app, err := load(t, `
brokers: [a:1]
topics: [orders]
show_keys: true
handler_timeout: 30s
failure: {attempts: 5, retry_delays: [1m]}
consumers:
  billing:
  Private:
    group: pii
    topic_pattern: users.*
    Show_Keys: no
    handler_timeout: 0
    failure: {then: skip, retry_delays: []}
tasks:
  expiry:
`)
	rig.Is(t, err, nil)
	app.Config.Commit.Every = 7 // code may still change the defaults
	shared := troupe.Config{Brokers: []string{"a:1"}, Commit: troupe.CommitConfig{Every: 7}}
	billing, private := shared, shared
	billing.Group, billing.Topics, billing.ShowKeys, billing.HandlerTimeout = "billing", []string{"orders"}, true, 30*time.Second
	billing.Failure = troupe.FailureConfig{Attempts: 5, RetryDelays: []time.Duration{time.Minute}}
	private.Group, private.TopicPattern, private.HandlerTimeout = "pii", "users.*", troupe.Zero
	private.Failure = troupe.FailureConfig{Attempts: 5, Then: troupe.Skip, RetryDelays: []time.Duration{}}
	rig.Equal(t, "billing", app.Config.Consumer("billing"), billing)
	rig.Equal(t, "Private", app.Config.Consumer("Private"), private)
	rig.Equal(t, "tasks", app.Config.Tasks, map[string]troupe.RestartPolicy{"expiry": {}})
}

func TestEachFaultOfAFileIsReportedOnceWithItsPlace(t *testing.T) {
	for yaml, key := range map[string]string{
		"consumers: {a: {concurrency: 70000}, b: {}}":                       "consumers.a.concurrency",
		"consumers: {a: {concurency: 2}}":                                   "consumers.a.concurency",
		"consumers: {a: {restart: {consumer: {type: forever}}}}":            "consumers.a.restart.consumer.type",
		"consumers: {a: {brokers: [b:2]}}":                                  "consumers.a.brokers",
		"consumers: {a: {tls: {}}}":                                         "consumers.a.tls",
		"consumers: {a: {topics: []}}":                                      "consumers.a.topics",
		"consumers: {a/b: {}}":                                              "consumers",
		"consumers: [a, b]":                                                 "consumers",
		"consumer: {a: {}}":                                                 "consumer",
		"ordering: odd\nconsumers: {a: {}, b: {}}":                          "ordering",
		"group: g\nconsumers: {a: {}}":                                      "group",
		"producer: {transactional_id: x}\nconsumers: {a: {}, b: {}}":        "producer.transactional_id",
		"consumers: {a: &x {producer: {transactional_id: x}}, b: *x}":       "consumers.b.producer.transactional_id",
		"membership: {instance_id: i}\nconsumers: {a: {}, b: {group: 'a'}}": "consumers.b.membership.instance_id",
		"tasks: {a: {max_restarts: -1}}":                                    "tasks.a.max_restarts",
		"tasks: {a: {backoff: {min: 2s, max: 1s}}}":                         "tasks.a.backoff",
	} {
		_, err := load(t, "brokers: [a:1]\ntopics: [orders]\n"+yaml)
		if fault, ok := errors.AsType[*troupe.ConfigError](err); !ok || fault.Key != key || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v, want one fault, of %s", yaml, err, key)
		}
	}
}

func TestNamesAndCodeMustMatch(t *testing.T) {
	app, err := load(t, "brokers: [a:1]\ntopics: [orders]\nconsumers: {billing: {}, twice: {}, routed: {}}\ntasks: {expiry: {}, empty: {}}")
	rig.Is(t, err, nil)
	app.Consume("biling", accept)
	app.Consume("twice", accept)
	app.Consume("twice", accept)
	app.Consume("routed", troupe.PerTopic(map[string]troupe.Handler{"other": accept}))
	app.Go("expire", idle)
	app.Go("empty", nil)
	mentions(t, app.Run(t.Context()), "consumers.billing: has no handler", "consumers.biling: is missing", "consumers.twice: was given a handler twice",
		"consumers.routed.handler: PerTopic has no handler", "tasks.expiry: has no code", "tasks.expire: is missing", "tasks.empty: was given a nil")
	rig.Equal(t, "the client", app.Client(), nil)
	mentions(t, troupe.NewApp(troupe.AppConfig{}).Run(t.Context()), "at least one consumer or task", "brokers: is required")
}

func TestADefaultStandsForAVariableThatIsUnsetOrEmpty(t *testing.T) {
	t.Setenv("TROUPE_SET", "set")
	t.Setenv("TROUPE_EMPTY", "")
	for written, want := range map[string]string{
		"${TROUPE_SET:-x}": "set", "${TROUPE_EMPTY:-x}": "x", "${TROUPE_UNSET:-a:-1}": "a:-1", "a${TROUPE_UNSET:-}b": "ab", "$${TROUPE_SET:-x}": "${TROUPE_SET:-x}",
	} {
		app, err := load(t, "brokers: [a:1]\nrack: "+written)
		rig.Is(t, err, nil)
		rig.Equal(t, written, app.Config.Rack, want)
	}
	for _, written := range []string{"${TROUPE_UNSET:hunter2}", "${TROUPE_UNSET-hunter2}", "${TROUPE_UNSET:-${TROUPE_SET:-hunter2}}"} {
		_, err := load(t, "brokers: [a:1]\nrack: "+written)
		if mentions(t, err, "rack: ", "default"); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v repeats the default", err)
		}
	}
}
