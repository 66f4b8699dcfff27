package troupe

import (
	"math"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/internal/wire"
)

// ProducerConfig says how records are sent. Its sizes count bytes before compression.
type ProducerConfig struct {
	Acks        Acks        `yaml:"acks,omitempty"`
	Compression Compression `yaml:"compression,omitempty"`
	// Linger is how long a batch may wait for more records, unless it reaches BatchSize.
	Linger    time.Duration `yaml:"linger,omitempty"`
	BatchSize Size          `yaml:"batch_size,omitempty"`
	// MaxRecordBytes is the size above which a record is refused without asking the broker.
	MaxRecordBytes Size `yaml:"max_record_bytes,omitempty"`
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

// Acks says who must have a record before its future resolves.
type Acks string

const (
	// AcksAll waits for all replicas in sync. Only this is idempotent.
	AcksAll Acks = "all"
	// AcksLeader waits for the leader. A retry may repeat a record, and a failover lose one.
	AcksLeader Acks = "leader"
	// AcksNone waits only for the write to the socket.
	AcksNone Acks = "none"
)

// Compression is a codec, for the config or for a [Target].
type Compression string

// The codecs.
const (
	Uncompressed Compression = "none"
	Gzip         Compression = "gzip"
	Snappy       Compression = "snappy"
	LZ4          Compression = "lz4"
	Zstd         Compression = "zstd"
)

func producerDefaults() ProducerConfig {
	return ProducerConfig{
		Acks:               AcksAll,
		Compression:        Snappy,
		Linger:             5 * time.Millisecond,
		BatchSize:          512 * KiB,
		MaxRecordBytes:     producer.DefaultMaxRecordBytes,
		BufferLimit:        32 * MiB,
		DeliveryTimeout:    2 * time.Minute,
		TransactionTimeout: 30 * time.Second,
	}
}

func (s *settings) checkProducer(p *schema.Problems) {
	c := &s.Producer
	schema.OneOf(p, "producer.acks", &c.Acks, AcksAll, AcksLeader, AcksNone)
	schema.OneOf(p, "producer.compression", &c.Compression, Uncompressed, Gzip, Snappy, LZ4, Zstd)
	checkMillis(p, "producer.delivery_timeout", c.DeliveryTimeout)
	checkMillis(p, "producer.transaction_timeout", c.TransactionTimeout)
	p.Check(c.Linger < c.DeliveryTimeout, "producer.linger", "must be below delivery_timeout")
	p.Check(c.BatchSize >= 1 && c.BatchSize <= GiB, "producer.batch_size", "must be between 1 and 1GiB")
	p.Check(c.MaxRecordBytes >= KiB && c.MaxRecordBytes <= GiB, "producer.max_record_bytes", "must be between 1KiB and 1GiB")
	p.Check(c.BufferLimit >= KiB, "producer.buffer_limit", "must be at least 1KiB")
	p.Check(c.TransactionalID == "" || c.Acks == AcksAll, "producer.acks", "must be all when transactional_id is set")
	p.Check(len(c.TransactionalID) <= math.MaxInt16, "producer.transactional_id", "is longer than Kafka's limit of 32,767 bytes")
}

func (s *settings) newProducer(cluster *actors.Cluster, bus *events.Bus) *producer.Producer {
	c := s.Producer
	codec, _ := wire.ParseCodec(string(c.Compression)) // it has been checked
	return producer.New(producer.Config{
		Cluster:            cluster,
		Bus:                bus,
		Pins:               s.dial.Pins,
		Acks:               map[Acks]int16{AcksAll: producer.AllReplicas, AcksLeader: 1, AcksNone: 0}[c.Acks],
		Codec:              codec,
		BatchSize:          int(c.BatchSize),
		MaxRecordBytes:     int(c.MaxRecordBytes),
		BufferLimit:        int(c.BufferLimit),
		Linger:             c.Linger,
		DeliveryTimeout:    c.DeliveryTimeout,
		RequestTimeout:     s.RequestTimeout,
		MetadataInterval:   s.MetadataInterval,
		TransactionalID:    c.TransactionalID,
		TransactionTimeout: c.TransactionTimeout,
		Partitioner:        producer.Partitioner(c.Partitioner),
		Middleware:         producerMiddleware(c.Middleware),
	})
}
