package troupe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/troupe-go/troupe/internal/schema"
)

// AppConfig is the settings of an [App], for code and for YAML alike.
type AppConfig struct {
	// Config is the client's settings, and every consumer's defaults. Group, Producer.TransactionalID and
	// Commit.Store belong to one consumer, and are refused here.
	Config `yaml:",inline"`
	// Consumers holds each consumer's own settings, by its name. A zero field takes the default above, and the Group
	// is the name unless it is set. Brokers, TLS, SASL, APIVersions and ClientID are the client's, and are refused here.
	Consumers map[string]*Config `yaml:"consumers,omitempty"`
	// Tasks holds the restart policy of each task and actor, by its name.
	Tasks map[string]RestartPolicy `yaml:"tasks,omitempty"`

	// written is the YAML that the config came from, if any. There a false can overrule a default of true.
	written schema.Node
}

// UnmarshalYAML sets the fields that the YAML mentions, by the rules of [LoadConfig].
func (c *AppConfig) UnmarshalYAML(unmarshal func(any) error) error {
	if err := unmarshal(&c.written); err != nil {
		return err
	}
	var problems schema.Problems
	schema.Decode(&problems, c.written, c)
	return errors.Join(problems...)
}

// Consumer returns all the settings of the named consumer: its own, and the defaults for the rest.
func (c AppConfig) Consumer(name string) Config {
	own, shared := c.own(name), c.Config
	// Each of these is one choice in several fields, so it is inherited whole or not at all.
	if len(own.Topics)+len(own.TopicPattern)+len(own.Assign) > 0 {
		shared.Topics, shared.TopicPattern, shared.Assign = nil, "", nil
	}
	if own.Logger != nil || own.LogHandler != nil {
		shared.Logger, shared.LogHandler = nil, nil
	}
	shared.Group, shared.Producer.TransactionalID, shared.Commit.Store = name, "", nil
	schema.Inherit(&own, shared, c.written.Child("consumers").Child(name))
	return own
}

func (c AppConfig) own(name string) Config { return *cmp.Or(c.Consumers[name], new(Config)) }

// Validate returns every fault of the settings, each a [ConfigError] whose Key names the consumer or the task.
func (c AppConfig) Validate() error { return errors.Join(c.problems(nil)...) }

// problems checks the settings, and each consumer's against its handler, if that is given.
func (c AppConfig) problems(handlers map[string]Handler) (p schema.Problems) {
	c.resolved(&p)
	shared := slices.Clone(p)
	if len(c.Consumers)+len(c.Tasks) > 0 {
		const move = "belongs to one consumer, and is never inherited; move it to that consumer's settings"
		p.Check(c.Group == "", "group", move)
		p.Check(c.Producer.TransactionalID == "", "producer.transactional_id", move)
		p.Check(c.Commit.Store == nil, "commit.store", move)
		p.Check(c.Client == nil, "client", "an application makes its own; use App.Client")
	}
	claimed := map[identity]string{}
	for _, name := range slices.Sorted(maps.Keys(c.Consumers)) {
		b, cfg := &binding{base: context.Background()}, c.Consumer(name)
		checkLeftToClient(&b.Problems, c.own(name))
		checkIdentities(&b.Problems, cfg, name, claimed)
		b.prepare(cfg, handlers[name])
		if handler, ok := handlers[name]; ok {
			handler.bindTo(b)
		}
		// A fault of the defaults is reported once, where it is written.
		own := slices.DeleteFunc(b.Problems, func(fault error) bool {
			return slices.ContainsFunc(shared, func(other error) bool { return other.Error() == fault.Error() })
		})
		checkChildName(&p, "consumers", name)
		p.AddUnder("consumers."+name, own)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Tasks)) {
		checkChildName(&p, "tasks", name)
		c.taskPolicy(&p, name)
	}
	return p
}

func checkChildName(p *schema.Problems, section, name string) {
	p.Check(name != "" && !strings.Contains(name, "/"), section, fmt.Sprintf("%q cannot be a name: it must not be empty, or have a slash", name))
}

// checkLeftToClient refuses a consumer's settings for the connections, which all consumers share.
func checkLeftToClient(p *schema.Problems, own Config) {
	const move = "is the same for all consumers, since they share one client; set it at the top"
	p.Check(own.Brokers == nil, "brokers", move)
	p.Check(own.TLS == nil, "tls", move)
	p.Check(own.SASL == nil, "sasl", move)
	p.Check(own.APIVersions == nil, "api_versions", move)
	p.Check(own.ClientID == "", "client_id", move)
	p.Check(own.Dialer == nil, "dialer", move)
	p.Check(own.Client == nil, "client", move)
	p.Check(own.Monitor == nil, "monitor", "is the same for all consumers; set it at the top")
}

// identity is an id that Kafka lets only one client use at a time.
type identity struct{ key, group, id string }

// checkIdentities refuses ids with which two consumers would fence each other. claimed has those that earlier ones use.
func checkIdentities(p *schema.Problems, cfg Config, name string, claimed map[identity]string) {
	for _, id := range []identity{{"producer.transactional_id", "", cfg.Producer.TransactionalID}, {"membership.instance_id", cfg.Group, cfg.Membership.InstanceID}} {
		other, taken := claimed[id]
		p.Check(!taken || id.id == "", id.key, fmt.Sprintf("is that of %q too, so each would fence the other; give each its own", other))
		claimed[id] = name
	}
}

// hasOwnProducer reports whether the consumer has producer settings that the client's producer would ignore.
func (c AppConfig) hasOwnProducer(name string) bool {
	return !reflect.ValueOf(c.own(name).Producer).IsZero()
}

// appChildPolicy is the default for an application's consumers and tasks. They get about half a minute to recover.
var appChildPolicy = RestartPolicy{
	Type: Transient, MaxRestarts: 5, Window: time.Minute, Backoff: Backoff{Min: time.Second, Max: 30 * time.Second}, OnExhausted: Escalate,
}

// taskPolicy returns a task's restart policy, with its defaults applied.
func (c AppConfig) taskPolicy(p *schema.Problems, name string) RestartPolicy {
	var faults schema.Problems
	policy, def := c.Tasks[name], appChildPolicy
	fitBackoff(&def.Backoff, policy.Backoff)
	schema.ApplyDefaults(&faults, &policy, def)
	p.AddUnder("tasks."+name, faults)
	checkRestart(p, "tasks."+name, &policy)
	return policy
}
