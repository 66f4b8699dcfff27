package troupe

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"

	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/sasl"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// Zero sets a number, size or duration to zero, where a plain 0 means its default.
const Zero = schema.Zero

// Config is every setting, for code and for YAML alike. A zero field means its
// default; docs/config.md lists them. It may be a field of the application's own
// YAML, and is as strict there as in [LoadConfig].
type Config struct {
	// Brokers lists host:port addresses to find the cluster by. One may have a
	// scheme, such as SASL_SSL://, which must agree with TLS and SASL.
	Brokers []string `yaml:"brokers,omitempty"`
	// Group is the consumer group. With Assign it only names where offsets are
	// kept, and may be empty to keep none.
	Group string `yaml:"group,omitempty"`
	// Topics and TopicPattern, a regular expression for whole names, are what the group divides among its members.
	Topics       []string `yaml:"topics,omitempty"`
	TopicPattern string   `yaml:"topic_pattern,omitempty"`
	// Assign reads these partitions without joining a group.
	Assign map[string]Partitions `yaml:"assign,omitempty"`

	// StartAt is where a partition with no committed offset starts, unless StartOffsets lists it.
	StartAt      Origin                     `yaml:"start_at,omitempty"`
	StartOffsets map[string]map[int32]int64 `yaml:"start_offsets,omitempty"`
	// OutOfRange is where to go on when the position is no longer in the log.
	OutOfRange Origin    `yaml:"out_of_range,omitempty"`
	Isolation  Isolation `yaml:"isolation,omitempty"`

	// Concurrency is how many calls of an Each or Batches handler one partition
	// may have at once, as Ordering allows. MaxConcurrency caps them across partitions.
	Concurrency    int `yaml:"concurrency,omitempty"`
	MaxConcurrency int `yaml:"max_concurrency,omitempty"`
	// Ordering says which records of an Each or Batches handler must wait for each other.
	Ordering Ordering `yaml:"ordering,omitempty"`
	// RateLimit caps the records that the handler is given, over all partitions.
	RateLimit Rate `yaml:"rate_limit,omitempty"`
	// MaxBatchRecords, unless zero, is the most records that a batch handler or a pipeline gets in one call.
	MaxBatchRecords int `yaml:"max_batch_records,omitempty"`
	// MemoryLimit caps fetched and decompressed bytes, and MaxBatchBytes one record batch.
	MemoryLimit   Size `yaml:"memory_limit,omitempty"`
	MaxBatchBytes Size `yaml:"max_batch_bytes,omitempty"`
	// ReuseBuffers is faster, but a record is valid only until its handler returns.
	ReuseBuffers bool `yaml:"reuse_buffers,omitempty"`

	// DrainTimeout is how long a rebalance or a stop waits for handlers.
	DrainTimeout   time.Duration `yaml:"drain_timeout,omitempty"`
	RequestTimeout time.Duration `yaml:"request_timeout,omitempty"`
	// HandlerTimeout cancels a call, or a deferred ack, and counts it as a crash.
	HandlerTimeout time.Duration `yaml:"handler_timeout,omitempty"`
	// SlowHandlerAfter is how long a call may run before it is reported, with its stack.
	SlowHandlerAfter time.Duration `yaml:"slow_handler_after,omitempty"`
	// MetadataInterval is how often to look for new topics and partitions.
	MetadataInterval time.Duration `yaml:"metadata_interval,omitempty"`

	// GroupControl has the members report to a topic of the group's, and take orders from it. The command line and
	// each member's dashboard then cover the whole group.
	GroupControl bool `yaml:"group_control,omitempty"`
	// ShowKeys lets the keys of records that fail, or are skipped, dead-lettered or parked, appear in logs, events,
	// snapshots and the dashboard.
	ShowKeys bool `yaml:"show_keys,omitempty"`

	ClientID string `yaml:"client_id,omitempty"`
	// Rack lets a broker name a follower in the same rack to fetch from.
	Rack string `yaml:"rack,omitempty"`
	// APIVersions pins the version of some APIs, by name: {"fetch": 11}.
	APIVersions map[string]int16 `yaml:"api_versions,omitempty"`

	Fetch      FetchConfig      `yaml:"fetch,omitempty"`
	Membership MembershipConfig `yaml:"membership,omitempty"`
	Share      ShareConfig      `yaml:"share,omitempty"`
	Commit     CommitConfig     `yaml:"commit,omitempty"`
	Restart    RestartConfig    `yaml:"restart,omitempty"`
	Failure    FailureConfig    `yaml:"failure,omitempty"`
	Producer   ProducerConfig   `yaml:"producer,omitempty"`
	// TLS and SASL secure every connection, unless they are nil.
	TLS  *TLSConfig  `yaml:"tls,omitempty"`
	SASL *SASLConfig `yaml:"sasl,omitempty"`

	// Client, if set, shares its connections and its producer with the consumer, which then uses the client's settings
	// for those. Brokers, TLS, SASL and APIVersions must be unset or agree with the client's.
	Client *Client `yaml:"-"`
	// Logger gets a line for each event. Without one, warnings and errors go to standard error.
	Logger *zap.Logger `yaml:"-"`
	// LogHandler gets those lines in place of a Logger, as in slog.Default().Handler().
	LogHandler slog.Handler `yaml:"-"`
	// Subscribers get every event, in order, each on a goroutine of its own. One
	// that stalls or panics loses events, and harms nothing else.
	Subscribers []func(telemetry.Event) `yaml:"-"`
	// VerboseSubscribers also get an event for each request, fetch, batch sent and handler call.
	VerboseSubscribers []func(telemetry.Event) `yaml:"-"`
	// Monitor, if set, lists the consumer or client for metrics, health and the dashboard. It defaults to the Client's.
	Monitor *Monitor `yaml:"-"`
	// Listeners hear of the partitions that the consumer gains and gives up.
	Listeners Listeners `yaml:"-"`
	// Dialer opens connections, in place of a net.Dialer.
	Dialer func(ctx context.Context, network, addr string) (net.Conn, error) `yaml:"-"`
	// ActorSystem, if set, is where Troupe's actors run. Troupe leaves it running.
	ActorSystem *actor.ActorSystem `yaml:"-"`
}

// LoadConfig reads a YAML file and validates it. An unknown key is an error.
// ${VAR} inside a value is replaced by that environment variable, which must be
// set, unless it is written ${VAR:-default}; $${VAR} is left as ${VAR}.
//
// What only a consumer needs (a group, and something to read) is checked by Run
// and Start, so that the code can still add it.
func LoadConfig(path string) (Config, error) {
	cfg, err := schema.ReadFile[Config](path)
	if err == nil {
		var problems schema.Problems
		cfg.resolved(&problems)
		err = errors.Join(problems...)
	}
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return cfg, nil
}

// UnmarshalYAML sets the fields that the YAML mentions, by the rules of [LoadConfig].
func (c *Config) UnmarshalYAML(unmarshal func(any) error) error {
	var node schema.Node
	if err := unmarshal(&node); err != nil {
		return err
	}
	var problems schema.Problems
	schema.Decode(&problems, node, c)
	return errors.Join(problems...)
}

// Validate returns every fault that would keep Run from starting with this config, each a [ConfigError].
func (c Config) Validate() error {
	var p schema.Problems
	c.resolved(&p).subscription(&p)
	return errors.Join(p...)
}

// FetchConfig trades latency against the number of requests.
type FetchConfig struct {
	// MaxWait is how long a broker may wait for MinBytes to gather.
	MaxWait  time.Duration `yaml:"max_wait,omitempty"`
	MinBytes Size          `yaml:"min_bytes,omitempty"`
}

// MembershipConfig is how the consumer takes part in its group.
type MembershipConfig struct {
	Protocol Protocol `yaml:"protocol,omitempty"`
	// Assignors names the classic protocol's assignors, the preferred one first:
	// built-in ones, or those of CustomAssignors.
	Assignors         []string      `yaml:"assignors,omitempty"`
	CustomAssignors   []Assignor    `yaml:"-"`
	SessionTimeout    time.Duration `yaml:"session_timeout,omitempty"`
	HeartbeatInterval time.Duration `yaml:"heartbeat_interval,omitempty"`
	RebalanceTimeout  time.Duration `yaml:"rebalance_timeout,omitempty"`
	// InstanceID makes the member static: a restart within the session timeout causes no rebalance.
	InstanceID string `yaml:"instance_id,omitempty"`
	// Advertise is the address at which other instances reach this one. They get it in the error when they read keyed
	// state that this instance owns.
	Advertise string `yaml:"advertise,omitempty"`
}

// CommitConfig says when and where finished offsets are stored.
type CommitConfig struct {
	Interval time.Duration `yaml:"interval,omitempty"`
	// Every also commits after this many records.
	Every int `yaml:"every,omitempty"`
	// Manual commits only when asked, apart from a partition's very first start.
	Manual bool `yaml:"manual,omitempty"`
	// Store, if set, keeps the offsets in place of Kafka.
	Store OffsetStore `yaml:"-"`
	// AcceptRequeued says that the handler does not drop a retried or replayed record for lying below the offset
	// in Store; see [Requeued]. With a Store and without this, retry_delays is refused and replays are held.
	AcceptRequeued bool `yaml:"accept_requeued,omitempty"`
}

// RestartConfig holds the restart policy of each kind of actor. Connection also covers the fetchers and metadata.
type RestartConfig struct {
	Partition  RestartPolicy `yaml:"partition,omitempty"`
	Connection RestartPolicy `yaml:"connection,omitempty"`
	Manager    RestartPolicy `yaml:"manager,omitempty"`
	Committer  RestartPolicy `yaml:"committer,omitempty"`
	// Consumer is for the consumer as a whole, in an [App]. Run and Start never restart one.
	Consumer RestartPolicy `yaml:"consumer,omitempty"`
}

type (
	// RestartPolicy says whether an actor restarts (Type), how often it may
	// (MaxRestarts within Window), how soon (Backoff), and what then (OnExhausted).
	RestartPolicy = supervisor.Policy
	// Backoff is a delay that doubles from Min to Max, with jitter.
	Backoff = supervisor.Backoff
)

// Listeners are called one at a time, in the order of the changes, and for no
// longer than drain_timeout. Any may be nil.
type Listeners struct {
	// Assigned runs before any record of the partitions is delivered.
	Assigned func(ctx context.Context, partitions []TopicPartition)
	// Revoked runs after their drain and before their last commit. It may call Commit.
	Revoked func(ctx context.Context, partitions []TopicPartition)
	// Lost runs after they were fenced, when they may already have another owner.
	Lost func(ctx context.Context, partitions []TopicPartition)
}

// FailureConfig says what becomes of a record that keeps failing.
type FailureConfig struct {
	// Attempts is how many calls a record gets before Then applies. Backoff is the wait between them.
	Attempts int     `yaml:"attempts,omitempty"`
	Backoff  Backoff `yaml:"backoff,omitempty"`
	// RetryDelays gives the record another round of Attempts after each delay, before Then applies. The record waits in a
	// retry topic while its partition goes on, so later records overtake it.
	RetryDelays []time.Duration `yaml:"retry_delays,omitempty"`
	Then        Action          `yaml:"then,omitempty"`
	// OnDecode applies in place of Then to a record that is [Undecodable].
	OnDecode Action `yaml:"on_decode,omitempty"`
	// Breaker, unless zero, is how many different keys failing in a row count as an [Outage].
	Breaker int `yaml:"breaker,omitempty"`

	// DeadLetterTopic is the group's name and ".troupe.dlq", by default.
	DeadLetterTopic string `yaml:"dead_letter_topic,omitempty"`
	// DeadLetterSink, if set, takes dead letters in place of a topic. It must
	// return nil only once the entry is safe. Partitions call it concurrently.
	DeadLetterSink func(ctx context.Context, e DeadLetterEntry) error `yaml:"-"`
	// DeadLetterPayload is Encrypted if DeadLetterKeyID is set, and otherwise Raw by default.
	DeadLetterPayload Payload `yaml:"dead_letter_payload,omitempty"`
	// DeadLetterKeys holds keys of 32 bytes, in base64, by their ids. All of them
	// decrypt, and that of DeadLetterKeyID encrypts.
	DeadLetterKeys  map[string]Secret `yaml:"dead_letter_keys,omitempty"`
	DeadLetterKeyID string            `yaml:"dead_letter_key_id,omitempty"`
}

// ProducerConfig says how records are sent. Its sizes count bytes before compression.
type ProducerConfig struct {
	Acks Acks `yaml:"acks,omitempty"`
	// Idempotent says whether sends use a producer id, which keeps a retry from repeating a record. Under AcksAll they do by default.
	Idempotent Idempotence `yaml:"idempotent,omitempty"`
	// Compression is Snappy by default, or none if the brokers refuse that.
	Compression Compression `yaml:"compression,omitempty"`
	// Linger is how long a batch may wait for more records, unless it reaches BatchSize.
	Linger    time.Duration `yaml:"linger,omitempty"`
	BatchSize Size          `yaml:"batch_size,omitempty"`
	// MaxRecordBytes is the size above which a record is refused without asking the broker.
	MaxRecordBytes Size `yaml:"max_record_bytes,omitempty"`
	// MaxRequestBytes caps a request as it is written, and so a batch too. A larger record goes alone.
	MaxRequestBytes Size `yaml:"max_request_bytes,omitempty"`
	// BufferLimit caps the records that are not yet acknowledged. At the cap, Send waits.
	BufferLimit Size `yaml:"buffer_limit,omitempty"`
	// DeliveryTimeout is how long a record is tried before its future fails.
	DeliveryTimeout time.Duration `yaml:"delivery_timeout,omitempty"`
	// TransactionalID makes every send part of a transaction. The broker aborts
	// one that stays open for TransactionTimeout.
	TransactionalID    string        `yaml:"transactional_id,omitempty"`
	TransactionTimeout time.Duration `yaml:"transaction_timeout,omitempty"`

	// Partitioner, if set, chooses the partition of each record whose target names none.
	Partitioner Partitioner `yaml:"-"`
	// Middleware wraps every send, the first outermost.
	Middleware []SendMiddleware `yaml:"-"`
}

// TLSConfig secures every connection with TLS. The zero value trusts the
// system's authorities, and verifies each broker's host name. The files are PEM,
// and are read again for each connection, so renewed ones need no restart.
type TLSConfig struct {
	// CAFile holds the authorities to trust, in place of the system's.
	CAFile string `yaml:"ca_file,omitempty"`
	// CertFile and KeyFile are the client's own certificate chain and key. They may be the same file.
	CertFile string `yaml:"cert_file,omitempty"`
	KeyFile  string `yaml:"key_file,omitempty"`
	// ServerName is the name that every broker's certificate must have, in place of that broker's host.
	ServerName string `yaml:"server_name,omitempty"`
	// Verify is "full" by default. With "ca", a broker's certificate must come from CAFile, and may name any host or none.
	Verify string `yaml:"verify,omitempty"`
	// InsecureSkipVerify accepts any certificate, and so anyone who poses as a broker.
	InsecureSkipVerify bool `yaml:"insecure_skip_verify,omitempty"`
	// Config is used in place of all the above. Troupe does not change it.
	Config *tls.Config `yaml:"-" json:"-"`
}

type (
	// SASLConfig authenticates every connection: a Mechanism, and the source of its credentials.
	SASLConfig = sasl.Config
	// OAuthConfig is the part of SASLConfig for OAUTHBEARER.
	OAuthConfig = sasl.OAuthConfig
	// AWSConfig is the part of SASLConfig for AWS_MSK_IAM, which needs package sasl/awsmsk.
	AWSConfig = sasl.AWSConfig
	// KerberosConfig is the part of SASLConfig for GSSAPI, which needs package sasl/kerberos.
	KerberosConfig = sasl.KerberosConfig
	// Credentials are what a SASLConfig's Provider returns.
	Credentials = sasl.Credentials
	// Token is what an OAuthConfig's Provider returns.
	Token = sasl.Token
	// AWSCredentials are what an AWSConfig's Provider returns.
	AWSCredentials = sasl.AWSCredentials
	// Secret is a string that prints as [redacted]. Reveal returns it.
	Secret = sasl.Secret
)

// NewSecret wraps a password, a token or a key.
func NewSecret(value string) Secret { return sasl.NewSecret(value) }
