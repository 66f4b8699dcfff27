package troupe

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/troupe-go/troupe/internal/coordinator"
	"github.com/troupe-go/troupe/internal/coordinator/assignor"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

const (
	minMemoryLimit = MiB
	maxConcurrency = 1 << 16
	// longestOnWire is the longest duration that the protocol can carry.
	longestOnWire = math.MaxInt32 * time.Millisecond
)

// settings is a Config that has been checked, with its defaults applied and its text parsed.
type settings struct {
	Config
	dial       wire.DialConfig
	assignors  []assignor.Assignor
	start      coordinator.Start
	protection envelope.Protection
}

func (s *settings) readCommitted() bool { return s.Isolation == ReadCommitted }

// Validate returns every fault that would keep Run from starting with this config, each a [ConfigError].
func (c Config) Validate() error {
	var p schema.Problems
	c.resolved(&p).subscription(&p)
	return errors.Join(p...)
}

func (c Config) resolved(p *schema.Problems) *settings {
	s, def := &settings{Config: c}, defaults()
	if strings.EqualFold(string(c.StartAt), None) {
		def.OutOfRange = None
	}
	if s.exactlyOnce() {
		def.Commit.Interval = transactionInterval
	}
	// A default gives way to the setting that it has to stay below or above.
	if t := c.Membership.SessionTimeout; t > 0 {
		def.Membership.HeartbeatInterval = min(def.Membership.HeartbeatInterval, t/3)
	}
	if t := c.Membership.RebalanceTimeout; t > 0 {
		def.DrainTimeout = min(def.DrainTimeout, t/2)
	}
	def.Membership.RebalanceTimeout = max(def.Membership.RebalanceTimeout, 2*c.DrainTimeout)
	given, fallback := c.backoffs(), def.backoffs()
	for key, b := range given {
		if b.Max != 0 {
			fallback[key].Min = min(fallback[key].Min, max(0, b.Max))
		}
		fallback[key].Max = max(fallback[key].Max, b.Min)
	}
	schema.ApplyDefaults(p, &s.Config, def)
	if s.Logger == nil {
		s.Logger = events.StderrLogger()
	}

	s.checkConnection(p)
	s.checkReading(p)
	s.checkMembership(p, c.Membership)
	s.checkPins(p)
	s.checkRecovery(p)
	s.checkProducer(p)
	return s
}

func (c *Config) restartPolicies() map[string]*RestartPolicy {
	return map[string]*RestartPolicy{
		"restart.partition": &c.Restart.Partition, "restart.connection": &c.Restart.Connection,
		"restart.manager": &c.Restart.Manager, "restart.committer": &c.Restart.Committer,
	}
}

func (c *Config) backoffs() map[string]*Backoff {
	all := map[string]*Backoff{"failure.backoff": &c.Failure.Backoff}
	for key, policy := range c.restartPolicies() {
		all[key+".backoff"] = &policy.Backoff
	}
	return all
}

func checkMillis(p *schema.Problems, key string, d time.Duration) {
	p.Check(d >= time.Millisecond && d <= longestOnWire, key, "must be between 1ms and 596h; in Go, multiply by a unit such as time.Second")
}

func (s *settings) checkReading(p *schema.Problems) {
	var err error
	if s.start.Refuse = strings.EqualFold(string(s.StartAt), None); !s.start.Refuse {
		if s.start.Timestamp, err = s.StartAt.timestamp(); err != nil {
			p.Add("start_at", err.Error()+", nor none")
		}
	}
	s.start.Offsets = map[TopicPartition]int64{}
	for topic, offsets := range s.StartOffsets {
		for partition, offset := range offsets {
			p.Check(partition >= 0 && offset >= 0, "start_offsets", "partitions and offsets must not be negative")
			s.start.Offsets[TopicPartition{Topic: topic, Partition: partition}] = offset
		}
	}
	schema.OneOf(p, "out_of_range", &s.OutOfRange, Earliest, Latest, None)
	schema.OneOf(p, "isolation", &s.Isolation, ReadCommitted, ReadUncommitted)
	p.Check(s.Concurrency >= 1 && s.Concurrency <= maxConcurrency, "concurrency", "must be between 1 and 65536")
	p.Check(s.MemoryLimit >= minMemoryLimit, "memory_limit", "must be at least 1MiB")
	p.Check(s.MaxBatchBytes >= KiB && s.MaxBatchBytes < 2*GiB, "max_batch_bytes", "must be at least 1KiB, and below 2GiB")
	checkMillis(p, "fetch.max_wait", s.Fetch.MaxWait)
	p.Check(s.Fetch.MinBytes >= 1, "fetch.min_bytes", "must be at least 1")
	checkMillis(p, "metadata_interval", s.MetadataInterval)
	checkMillis(p, "slow_handler_after", s.SlowHandlerAfter)
	checkMillis(p, "commit.interval", s.Commit.Interval)
	if s.HandlerTimeout != 0 {
		checkMillis(p, "handler_timeout", s.HandlerTimeout)
	}
	p.Check(!s.Commit.Manual || s.Commit.Every == 0, "commit.every", "has no effect with commit.manual; remove one of them")
}

func (s *settings) checkMembership(p *schema.Problems, given MembershipConfig) {
	m := &s.Membership
	schema.OneOf(p, "membership.protocol", &m.Protocol, ClassicProtocol, ConsumerProtocol)
	checkMillis(p, "membership.session_timeout", m.SessionTimeout)
	checkMillis(p, "membership.heartbeat_interval", m.HeartbeatInterval)
	checkMillis(p, "membership.rebalance_timeout", m.RebalanceTimeout)
	p.Check(m.HeartbeatInterval < m.SessionTimeout, "membership.heartbeat_interval", "must be below session_timeout, by a factor of three or so")
	p.Check(s.DrainTimeout < m.RebalanceTimeout, "drain_timeout", "must be below membership.rebalance_timeout, or the group would drop a draining member")
	p.Check(m.Protocol != ConsumerProtocol || len(m.CustomAssignors) == 0, "membership.protocol", "under consumer the broker assigns; set classic to use CustomAssignors")

	names := assignor.Names()
	var custom []assignor.Assignor
	for _, a := range m.CustomAssignors {
		p.Check(a.Name != "" && a.Assign != nil, "membership.assignors", "a custom assignor needs a Name and an Assign function")
		names = append(names, a.Name)
		custom = append(custom, assignor.Assignor{Name: a.Name, Cooperative: a.Cooperative, Assign: a.Assign})
	}
	if given.Assignors == nil && len(m.CustomAssignors) > 0 {
		s.assignors = custom
		return
	}
	p.Check(len(m.Assignors) > 0, "membership.assignors", "is empty; leave it out, or choose from "+strings.Join(names, ", "))
	for _, name := range m.Assignors {
		schema.OneOf(p, "membership.assignors", &name, names...)
		a, _ := assignor.Builtin(name)
		if i := slices.IndexFunc(m.CustomAssignors, func(a Assignor) bool { return a.Name == name }); i >= 0 {
			a = custom[i]
		}
		s.assignors = append(s.assignors, a)
		s.start.Upgrade = s.start.Upgrade || name == "roundrobin_v2"
	}
}

func (s *settings) checkRecovery(p *schema.Problems) {
	s.checkFailure(p)
	policies, backoffs := s.restartPolicies(), s.backoffs()
	for _, key := range slices.Sorted(maps.Keys(policies)) {
		schema.OneOf(p, key+".type", &policies[key].Type, Permanent, Transient, Temporary)
		schema.OneOf(p, key+".on_exhausted", &policies[key].OnExhausted, Hold, Escalate)
		checkMillis(p, key+".window", policies[key].Window)
	}
	for _, key := range slices.Sorted(maps.Keys(backoffs)) {
		p.Check(backoffs[key].Min <= backoffs[key].Max, key, "min must not be above max")
	}
}

// subscription checks what only a consumer needs.
func (s *settings) subscription(p *schema.Problems) coordinator.Subscription {
	sub := Subscription{Topics: s.Topics, TopicPattern: s.TopicPattern, Assign: s.Assign}.resolved(p)
	p.Check(s.Group != "" || sub.Assign != nil, "group", "is required; to read without a group, use assign")
	s.checkAside(p)
	s.checkExactlyOnce(p)
	for topic := range s.StartOffsets {
		_, assigned := sub.Assign[topic]
		p.Check(assigned || slices.Contains(sub.Topics, topic) || sub.Pattern != nil && sub.Pattern.MatchString(topic),
			"start_offsets", fmt.Sprintf("%q is not among the topics that are read", topic))
	}
	return sub
}

func (s Subscription) resolved(p *schema.Problems) coordinator.Subscription {
	sub := coordinator.Subscription{Topics: slices.Clone(s.Topics)}
	grouped := len(s.Topics) > 0 || s.TopicPattern != ""
	p.Check(grouped || len(s.Assign) > 0, "topics", "is required, or else topic_pattern or assign")
	p.Check(!grouped || len(s.Assign) == 0, "assign", "cannot be combined with topics or topic_pattern")
	checkName := func(key, topic string) {
		if err := kafka.CheckTopic(topic); err != nil {
			p.Add(key, err.Error())
		}
	}
	for _, topic := range s.Topics {
		checkName("topics", topic)
	}
	if s.TopicPattern != "" {
		var err error
		if sub.Pattern, err = schema.CompilePattern(s.TopicPattern); err != nil {
			p.Add("topic_pattern", err.Error())
		}
	}
	for topic, partitions := range s.Assign {
		checkName("assign", topic)
		p.Check(partitions == nil || len(partitions) > 0 && slices.Min(partitions) >= 0, "assign", fmt.Sprintf("give %q partition numbers from 0, or all", topic))
		if sub.Assign == nil {
			sub.Assign = map[string][]int32{}
		}
		sub.Assign[topic] = slices.Clone(partitions)
	}
	return sub
}
