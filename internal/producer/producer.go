package producer

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"golang.org/x/sync/semaphore"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
)

// AllReplicas is the Acks that waits for every replica in sync.
const AllReplicas = -1

// DefaultMaxRecordBytes is the default of producer.max_record_bytes.
const DefaultMaxRecordBytes = 8 << 20

// callbackGrace is how long Finish waits for callbacks that are still running.
const callbackGrace = time.Second

// Config says how to produce. Its values are literal, with no defaults.
type Config struct {
	Cluster *actors.Cluster
	Bus     *events.Bus
	// Pins are the API versions that the cluster's config fixes.
	Pins wire.Pins
	// Acks is AllReplicas, 1 for the leader, or 0 for none.
	Acks int16
	// Idempotence is for sends outside transactions, and needs AllReplicas.
	Idempotence Idempotence
	Codec       wire.Codec
	// DefaultCodec is nil if the user chose Codec.
	DefaultCodec *DefaultCodec
	// The sizes count bytes before compression.
	BatchSize, MaxRecordBytes, BufferLimit int
	// MaxRequestBytes bounds a request as it is written, unless it holds a single record.
	MaxRequestBytes int

	Linger, DeliveryTimeout, RequestTimeout, MetadataInterval time.Duration
	// TimeoutSetting names the setting that DeliveryTimeout comes from.
	TimeoutSetting string

	// With a TransactionalID, records are sent only through transactions.
	TransactionalID    string
	TransactionTimeout time.Duration

	Partitioner Partitioner
	// Middleware, if set, wraps every send.
	Middleware Middleware
}

// SendFunc is the shape of a send.
type SendFunc func(ctx context.Context, to Target, m kafka.Message) Future

// Middleware wraps sends. It may change the target or the message, watch the future, or refuse with [Resolved].
type Middleware func(next SendFunc) SendFunc

// Producer is the stable handle to the producer's actor. Its methods are safe on any goroutine.
type Producer struct {
	cfg    Config
	send   SendFunc
	born   time.Time
	life   context.Context
	end    context.CancelCauseFunc
	handle supervisor.Handle
	topics sync.Map // of *topic, by name
	// first spares the map's cost when there is one topic. It has been found, and so is never forgotten.
	first atomic.Pointer[topic]

	// refusal, once set, fails new sends. They read it under the lock of the
	// topic or partition that they add to, so a later Flush misses none that passed.
	refusal atomic.Pointer[error]

	// buffer holds the bytes of all unresolved records, and unplacedRoom those that
	// have no partition yet. That is smaller, so a missing topic cannot block the rest.
	buffer, unplacedRoom *semaphore.Weighted
	// starved counts the sends that wait for buffer. Nothing lingers meanwhile.
	starved   atomic.Int32
	callbacks *semaphore.Weighted // one for each goroutine that runs some

	mail       mail
	packers    packers
	sender     sender
	transactor transactor
}

// New returns a producer whose actor is yet to be started. It reaches no broker before its first use.
func New(cfg Config) *Producer {
	p := &Producer{
		cfg:          cfg,
		born:         time.Now(),
		buffer:       semaphore.NewWeighted(int64(cfg.BufferLimit)),
		unplacedRoom: semaphore.NewWeighted(int64(cfg.BufferLimit / 2)),
		callbacks:    semaphore.NewWeighted(math.MaxInt64),
	}
	p.life, p.end = context.WithCancelCause(context.Background())
	p.mail.alarm.Store(int64(never))
	p.sender = sender{producer: p, lane: actors.NewLane(p.life), id: noIdentity, idempotence: cfg.Idempotence, inFlight: map[string]int{}, sockets: map[string]*socket{}}
	p.transactor = transactor{
		Producer:    p,
		coordinator: cfg.Cluster.TransactionCoordinator(cfg.TransactionalID),
		turn:        make(chan struct{}, 1),
		id:          noIdentity,
		groups:      map[string]*actors.Coordinator{},
	}
	p.send = p.sendFunc(nil)
	return p
}

// Child describes the actor, which must start after the cluster. Call Finish once it has stopped for good.
func (p *Producer) Child(policy supervisor.Policy) supervisor.Child {
	return supervisor.Child{
		Name:   "producer",
		New:    func() actor.Actor { return &driver{sender: &p.sender} },
		Policy: policy,
		Handle: &p.handle,
	}
}

// sendFunc returns nil if there is no middleware.
func (p *Producer) sendFunc(txn *Transaction) SendFunc {
	if p.cfg.Middleware == nil {
		return nil
	}
	send := p.cfg.Middleware(func(ctx context.Context, to Target, m kafka.Message) Future { return p.accept(ctx, txn, &to, &m) })
	// A handler's output is sent on Troupe's goroutines, so a fault in middleware must fail only its record.
	return func(ctx context.Context, to Target, m kafka.Message) (f Future) {
		defer func() {
			if value := recover(); value != nil {
				f = p.refuse(to.topic, txn, fmt.Errorf("the send middleware failed: %w", supervisor.Recovered(value)))
			}
		}()
		f = send(ctx, to, m)
		if f.outcome == nil {
			return p.refuse(to.topic, txn, errZeroFuture)
		}
		return f
	}
}

// Send copies m into a batch and returns. It waits only while the buffer is
// full; ctx bounds that wait, and has no hold on the record afterwards.
func (p *Producer) Send(ctx context.Context, to *Target, m *kafka.Message) Future {
	if p.send == nil {
		return p.accept(ctx, nil, to, m)
	}
	return p.send(ctx, *to, *m)
}

// SendSync sends the messages without lingering, and waits as [WaitAll] does.
func (p *Producer) SendSync(ctx context.Context, to Target, messages ...kafka.Message) ([]Metadata, error) {
	futures := make([]Future, len(messages))
	for i := range messages {
		futures[i] = p.Send(ctx, &to, &messages[i])
	}
	for _, f := range futures {
		f.outcome.urgent.Store(true)
	}
	p.wake()
	return WaitAll(ctx, futures...)
}

// Flush waits until every record sent before it has resolved, well or badly. Its only error is that ctx ended.
func (p *Producer) Flush(ctx context.Context) error {
	var pending []*outcome
	for t := range p.allTopics {
		pending = t.hurry(pending)
	}
	p.wake()
	for _, o := range pending {
		if err := await(ctx, o.done); err != nil {
			return fmt.Errorf("records are still unsent: %w", err)
		}
	}
	return nil
}

// Drain refuses new sends, flushes, and sees an open transaction to its end: an abort, unless it is committing.
func (p *Producer) Drain(ctx context.Context) error {
	p.refusal.CompareAndSwap(nil, &actors.ErrClosed)
	if txn := p.transactor.current.Load(); txn != nil {
		txn.finish(false)
		if err := await(ctx, txn.ended); err != nil {
			return fmt.Errorf("a transaction is still open: %w", err)
		}
	}
	return p.Flush(ctx)
}

// Finish fails every unresolved and later send with cause, and closes the producer's sockets.
func (p *Producer) Finish(cause error) {
	p.refusal.Store(&cause)
	p.end(cause)
	for t := range p.allTopics {
		t.failUnplaced(func(*unplaced) error { return cause })
	}
	p.sender.abandon(cause)

	grace, cancel := context.WithTimeout(context.Background(), callbackGrace)
	defer cancel()
	_ = p.callbacks.Acquire(grace, math.MaxInt64) // one that outlasts the grace is left to run
}

func (p *Producer) allTopics(yield func(*topic) bool) {
	p.topics.Range(func(_, t any) bool { return yield(t.(*topic)) })
}

// instant is a reading of the monotonic clock, as the time since the producer was made.
type instant = time.Duration

const never instant = math.MaxInt64

func (p *Producer) now() instant { return time.Since(p.born) }
