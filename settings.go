package troupe

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/troupe-go/troupe/internal/auth"
	"github.com/troupe-go/troupe/internal/check"
	"github.com/troupe-go/troupe/internal/coordinator"
	"github.com/troupe-go/troupe/internal/coordinator/assignor"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/internal/state"
	"github.com/troupe-go/troupe/internal/wire"
)

const (
	minMemoryLimit = MiB
	maxConcurrency = 1 << 16
	maxRetryDelays = envelope.MaxRetryTopics
	maxAdvertise   = 512
)

// settings is a Config that has been checked, with its defaults applied and its text parsed.
type settings struct {
	Config
	dial       wire.DialConfig
	assignors  []assignor.Assignor
	start      coordinator.Start
	protection envelope.Protection
	// keyed is nil unless the consumer's handler is a keyed actor.
	keyed *state.Actor
	// perSecond is the RateLimit, or zero.
	perSecond float64
	// defaultCodec is nil if producer.compression was given.
	defaultCodec *producer.DefaultCodec
	// ownProducer is set for an application's consumer that has producer settings of its own.
	ownProducer bool
}

func (s *settings) readCommitted() bool { return s.Isolation == ReadCommitted }

func defaults() Config {
	backoff := Backoff{Min: 100 * time.Millisecond, Max: 30 * time.Second}
	escalate := RestartPolicy{Type: Transient, MaxRestarts: 3, Window: 5 * time.Second, Backoff: backoff, OnExhausted: Escalate}
	hold := escalate
	hold.OnExhausted = Hold
	return Config{
		StartAt:          Earliest,
		OutOfRange:       Earliest,
		Isolation:        ReadCommitted,
		Concurrency:      1,
		Ordering:         ByKey,
		MemoryLimit:      64 * MiB,
		MaxBatchBytes:    256 * MiB,
		DrainTimeout:     20 * time.Second,
		RequestTimeout:   30 * time.Second,
		SlowHandlerAfter: 30 * time.Second,
		MetadataInterval: 30 * time.Second,
		ClientID:         "troupe",
		Fetch:            FetchConfig{MaxWait: 500 * time.Millisecond, MinBytes: 1},
		Membership: MembershipConfig{
			Protocol:          ClassicProtocol,
			Assignors:         []string{"cooperative-sticky"},
			SessionTimeout:    45 * time.Second,
			HeartbeatInterval: time.Second,
			RebalanceTimeout:  60 * time.Second,
		},
		Commit:  CommitConfig{Interval: time.Second},
		Restart: RestartConfig{Partition: hold, Connection: escalate, Manager: escalate, Committer: escalate, Consumer: appChildPolicy},
		Producer: ProducerConfig{
			Acks:               AcksAll,
			Compression:        Snappy,
			Linger:             5 * time.Millisecond,
			BatchSize:          512 * KiB,
			MaxRecordBytes:     producer.DefaultMaxRecordBytes,
			MaxRequestBytes:    1_000_000, // Azure Event Hubs hangs up above 1,046,528
			BufferLimit:        32 * MiB,
			DeliveryTimeout:    2 * time.Minute,
			TransactionTimeout: 30 * time.Second,
		},
		Failure: FailureConfig{Attempts: 3, Backoff: backoff, Then: Hold},
	}
}

// resolved applies the defaults, and checks what a client and a consumer both need.
func (c Config) resolved(p *schema.Problems) *settings {
	s, def := &settings{Config: c}, defaults()
	if strings.EqualFold(string(c.StartAt), None) {
		def.OutOfRange = None
	}
	if c.shares() {
		def.Ordering, def.Failure.Then = Unordered, DeadLetter
	}
	if s.exactlyOnce() {
		def.Commit.Interval = transactionInterval
	} else {
		def.Producer.TransactionTimeout = ownTransactionTimeout
	}
	// Some defaults must stay below or above another setting, so they follow the value that was given for it.
	if t := c.Membership.SessionTimeout; t > 0 {
		def.Membership.HeartbeatInterval = min(def.Membership.HeartbeatInterval, t/3)
	}
	if t := c.Membership.RebalanceTimeout; t > 0 {
		def.DrainTimeout = min(def.DrainTimeout, t/2)
	}
	def.Membership.RebalanceTimeout = max(def.Membership.RebalanceTimeout, 2*c.DrainTimeout)
	given, fallback := c.backoffs(), def.backoffs()
	for key, b := range given {
		fitBackoff(fallback[key], *b)
	}
	schema.ApplyDefaults(p, &s.Config, def)
	p.Check(s.Logger == nil || s.LogHandler == nil, "logger", "is set, and so is LogHandler; remove one of them")
	if s.LogHandler != nil {
		s.Logger = events.SlogLogger(s.LogHandler)
	} else if s.Logger == nil {
		s.Logger = events.StderrLogger()
	}

	s.checkConnection(p)
	s.checkSharedClient(p)
	s.checkReading(p)
	s.checkMembership(p, c.Membership)
	s.checkFailure(p)
	s.checkShare(p, &c)
	s.checkRestarts(p)
	s.checkProducer(p, c.Producer)
	return s
}

// fitBackoff moves a default's bounds, so that neither contradicts the one that was given.
func fitBackoff(def *Backoff, given Backoff) {
	if given.Max != 0 {
		def.Min = min(def.Min, max(0, given.Max))
	}
	def.Max = max(def.Max, given.Min)
}

func (c *Config) restartPolicies() map[string]*RestartPolicy {
	return map[string]*RestartPolicy{
		"restart.partition": &c.Restart.Partition, "restart.connection": &c.Restart.Connection,
		"restart.manager": &c.Restart.Manager, "restart.committer": &c.Restart.Committer, "restart.consumer": &c.Restart.Consumer,
	}
}

func (c *Config) backoffs() map[string]*Backoff {
	all := map[string]*Backoff{"failure.backoff": &c.Failure.Backoff}
	for key, policy := range c.restartPolicies() {
		all[key+".backoff"] = &policy.Backoff
	}
	return all
}

func (s *settings) checkConnection(p *schema.Problems) {
	if s.Dialer == nil {
		s.Dialer = (&net.Dialer{}).DialContext
	}
	s.dial = wire.DialConfig{Dial: s.Dialer, ClientID: s.ClientID, Timeout: s.RequestTimeout}
	p.Check(len(s.Brokers) > 0 || s.Client != nil, "brokers", "is required, such as [localhost:9092]")
	secured := s
	if s.Client != nil {
		secured = s.Client.settings
	}
	s.Brokers = check.Brokers(p, s.Brokers, secured.TLS != nil, secured.SASL != nil)
	if s.TLS != nil {
		security := auth.TLS(*s.TLS)
		security.Check(p)
		s.dial.TLS = security.Load
	}
	if s.SASL != nil {
		s.dial.SASL = auth.Build(p, *s.SASL, s.TLS != nil)
	}
	check.Millis(p, "request_timeout", s.RequestTimeout)
	s.dial.Pins = check.Pins(p, s.APIVersions)
	check.Name(p, "group", s.Group)
	check.Name(p, "client_id", s.ClientID)
	check.Name(p, "rack", s.Rack)
}

func (s *settings) checkReading(p *schema.Problems) {
	s.start.Refuse = strings.EqualFold(string(s.StartAt), None)
	if !s.start.Refuse {
		timestamp, err := s.StartAt.timestamp()
		if errors.Is(err, schema.ErrNoZone) {
			p.Add("start_at", err.Error())
		} else if err != nil {
			p.Add("start_at", err.Error()+", nor none")
		}
		s.start.Timestamp = timestamp
	}
	s.start.Mirrorable = s.Group != "" && s.Commit.Store == nil
	s.start.Offsets = check.StartOffsets(p, s.StartOffsets)
	schema.OneOf(p, "out_of_range", &s.OutOfRange, Earliest, Latest, None)
	schema.OneOf(p, "isolation", &s.Isolation, ReadCommitted, ReadUncommitted)
	schema.OneOf(p, "ordering", &s.Ordering, ByKey, Unordered)
	checkConcurrency(p, s.Concurrency)
	s.perSecond = s.RateLimit.perSecond(p)
	p.Check(s.MemoryLimit >= minMemoryLimit, "memory_limit", "must be at least 1MiB")
	p.Check(s.MaxBatchBytes >= KiB && s.MaxBatchBytes < 2*GiB, "max_batch_bytes", "must be at least 1KiB, and below 2GiB")
	check.Millis(p, "fetch.max_wait", s.Fetch.MaxWait)
	p.Check(s.Fetch.MinBytes >= 1, "fetch.min_bytes", "must be at least 1")
	check.Millis(p, "metadata_interval", s.MetadataInterval)
	check.Millis(p, "slow_handler_after", s.SlowHandlerAfter)
	check.Millis(p, "commit.interval", s.Commit.Interval)
	if s.HandlerTimeout != 0 {
		check.Millis(p, "handler_timeout", s.HandlerTimeout)
	}
	p.Check(s.Commit.refusal() == nil || len(s.Failure.RetryDelays) == 0, "failure.retry_delays", errOldOffsets.Error())
	p.Check(s.MaxBatchRecords >= 0, "max_batch_records", "must not be negative")
	p.Check(!s.Commit.Manual || s.Commit.Every == 0, "commit.every", "has no effect with commit.manual; remove one of them")
}

func (s *settings) checkMembership(p *schema.Problems, given MembershipConfig) {
	m := &s.Membership
	schema.OneOf(p, "membership.protocol", &m.Protocol, ClassicProtocol, ConsumerProtocol, ShareProtocol)
	check.Millis(p, "membership.session_timeout", m.SessionTimeout)
	check.Millis(p, "membership.heartbeat_interval", m.HeartbeatInterval)
	check.Millis(p, "membership.rebalance_timeout", m.RebalanceTimeout)
	p.Check(m.HeartbeatInterval < m.SessionTimeout, "membership.heartbeat_interval", "must be below session_timeout, by a factor of three or so")
	p.Check(s.DrainTimeout < m.RebalanceTimeout, "drain_timeout", "must be below membership.rebalance_timeout, or the group would drop a draining member")
	p.Check(m.Protocol != ConsumerProtocol || len(m.CustomAssignors) == 0, "membership.protocol", "under consumer the broker assigns; set classic to use CustomAssignors")
	check.Name(p, "membership.instance_id", m.InstanceID)
	p.Check(len(m.Advertise) <= maxAdvertise, "membership.advertise", fmt.Sprintf("may have %d bytes at most", maxAdvertise))
	check.MembershipPins(p, s.dial.Pins, m.Protocol == ConsumerProtocol, m.InstanceID != "")

	var custom []assignor.Assignor
	for _, a := range m.CustomAssignors {
		custom = append(custom, assignor.Assignor{Name: a.Name, Cooperative: a.Cooperative, Assign: a.Assign})
	}
	names := m.Assignors
	if len(custom) > 0 {
		names = given.Assignors // custom assignors replace the default
	}
	s.assignors = check.Assignors(p, names, custom)
	s.start.Upgrade = names != nil && slices.ContainsFunc(s.assignors, func(a assignor.Assignor) bool { return a.Name == "roundrobin_v2" })
}

func (s *settings) checkRestarts(p *schema.Problems) {
	policies := s.restartPolicies()
	for _, key := range slices.Sorted(maps.Keys(policies)) {
		checkRestart(p, key, policies[key])
	}
}

func checkRestart(p *schema.Problems, key string, policy *RestartPolicy) {
	schema.OneOf(p, key+".type", &policy.Type, Permanent, Transient, Temporary)
	schema.OneOf(p, key+".on_exhausted", &policy.OnExhausted, Hold, Escalate)
	check.Millis(p, key+".window", policy.Window)
	checkBackoff(p, key+".backoff", policy.Backoff)
}

func checkBackoff(p *schema.Problems, key string, b Backoff) {
	p.Check(b.Min <= b.Max, key, "min must not be above max")
}

func (s *settings) checkFailure(p *schema.Problems) {
	f := &s.Failure
	p.Check(f.Attempts >= 1, "failure.attempts", "must be at least 1")
	checkBackoff(p, "failure.backoff", f.Backoff)
	actions := []Action{Hold, Park, Stop, Skip, DeadLetter, DeadLetterAndStop}
	schema.OneOf(p, "failure.then", &f.Then, actions...)
	f.OnDecode = cmp.Or(f.OnDecode, f.Then)
	if f.OnDecode != f.Then {
		schema.OneOf(p, "failure.on_decode", &f.OnDecode, actions...)
	}
	f.RetryDelays = slices.Clone(f.RetryDelays)
	p.Check(len(f.RetryDelays) <= maxRetryDelays, "failure.retry_delays", fmt.Sprintf("may have %d delays at most", maxRetryDelays))
	for _, delay := range f.RetryDelays {
		check.Millis(p, "failure.retry_delays", delay)
	}
	if f.DeadLetterTopic != "" {
		p.Check(f.DeadLetterSink == nil, "failure.dead_letter_topic", "has no effect with a DeadLetterSink; remove one of them")
		check.Topic(p, "failure.dead_letter_topic", f.DeadLetterTopic)
	} else if s.Group != "" && f.DeadLetterSink == nil {
		f.DeadLetterTopic = envelope.DeadLetterTopic(s.Group)
	}
	s.protection = check.Protection(p, f.DeadLetterPayload, f.DeadLetterKeyID, f.DeadLetterKeys)
}

func (s *settings) checkProducer(p *schema.Problems, given ProducerConfig) {
	c := &s.Producer
	if given.Compression == "" {
		s.defaultCodec = new(producer.DefaultCodec)
		if s.Client != nil {
			s.defaultCodec = cmp.Or(s.Client.settings.defaultCodec, s.defaultCodec)
		}
	}
	schema.OneOf(p, "producer.acks", &c.Acks, AcksAll, AcksLeader, AcksNone)
	if c.Idempotent != "" {
		schema.OneOf(p, "producer.idempotent", &c.Idempotent, Idempotent, NotIdempotent, IdempotentIfGranted)
	}
	p.Check(c.Idempotent != Idempotent || c.Acks == AcksAll, "producer.idempotent", "needs producer.acks to be all")
	p.Check(c.Idempotent != NotIdempotent || c.TransactionalID == "", "producer.idempotent", "must not be false when transactional_id is set")
	schema.OneOf(p, "producer.compression", &c.Compression, Uncompressed, Gzip, Snappy, LZ4, Zstd)
	check.Millis(p, "producer.delivery_timeout", c.DeliveryTimeout)
	check.Millis(p, "producer.transaction_timeout", c.TransactionTimeout)
	p.Check(c.Linger < c.DeliveryTimeout, "producer.linger", "must be below delivery_timeout")
	p.Check(c.BatchSize >= 1 && c.BatchSize <= GiB, "producer.batch_size", "must be between 1 and 1GiB")
	p.Check(c.MaxRecordBytes >= KiB && c.MaxRecordBytes <= GiB, "producer.max_record_bytes", "must be between 1KiB and 1GiB")
	p.Check(c.MaxRequestBytes >= KiB && c.MaxRequestBytes <= GiB, "producer.max_request_bytes", "must be between 1KiB and 1GiB")
	p.Check(c.BufferLimit >= KiB, "producer.buffer_limit", "must be at least 1KiB")
	p.Check(c.TransactionalID == "" || c.Acks == AcksAll, "producer.acks", "must be all when transactional_id is set")
	check.Name(p, "producer.transactional_id", c.TransactionalID)
}

// subscription checks what only a consumer needs.
func (s *settings) subscription(p *schema.Problems) coordinator.Subscription {
	sub := check.Subscription(p, s.Topics, s.TopicPattern, s.Assign)
	p.Check(s.Group != "" || sub.Assign != nil, "group", "is required; to read without a group, use assign")
	p.Check(s.Group != "" || !s.GroupControl, "group_control", "needs group, which names the control topic")
	s.checkConsumerFailure(p)
	s.checkExactlyOnce(p)
	s.checkParking(p)
	s.checkKeyed(p, &sub)
	for topic := range s.StartOffsets {
		_, assigned := sub.Assign[topic]
		p.Check(assigned || slices.Contains(s.Topics, topic) || sub.Pattern != nil && sub.Pattern.MatchString(topic),
			"start_offsets", fmt.Sprintf("%q is not among the topics that are read", topic))
	}
	return sub
}

// checkConsumerFailure checks what only a consumer needs of the failure section.
func (s *settings) checkConsumerFailure(p *schema.Problems) {
	f := &s.Failure
	p.Check(s.Group != "" || len(f.RetryDelays) == 0, "failure.retry_delays", "needs group, which names the retry topics and keeps their offsets")
	if f.makesDeadLetters() {
		p.Check(f.DeadLetterTopic != "" || f.DeadLetterSink != nil, "failure.dead_letter_topic", "is required when there is no group to name it after")
		_, assigned := s.Assign[f.DeadLetterTopic]
		p.Check(!assigned && !slices.Contains(s.Topics, f.DeadLetterTopic), "failure.dead_letter_topic", "is among the topics that are read; choose another")
	}
}

func (f *FailureConfig) makesDeadLetters() bool {
	return slices.ContainsFunc([]Action{f.Then, f.OnDecode}, func(a Action) bool { return a == DeadLetter || a == DeadLetterAndStop })
}
