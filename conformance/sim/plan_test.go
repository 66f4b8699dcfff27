package sim_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
)

const (
	group       = "group"
	input       = "input"
	output      = "output"
	deadLetters = "dead"

	// slots is how many members may run at once.
	slots = 3
	// storm is the duration of a run that is no siege.
	storm = 8 * time.Second

	sessionTimeout   = 3 * time.Second
	rebalanceTimeout = 4 * time.Second
	heartbeat        = 600 * time.Millisecond
)

// dice is a stream of choices. Each part of a run has its own, so that one's use does not shift another's.
type dice struct {
	mu sync.Mutex
	r  *rand.Rand
}

func newDice(seed, stream uint64) *dice { return &dice{r: rand.New(rand.NewPCG(seed, stream))} }

func (d *dice) n(below int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.r.IntN(below)
}

func (d *dice) oneIn(n int) bool { return d.n(n) == 0 }

func (d *dice) upTo(most time.Duration) time.Duration { return time.Duration(1 + d.n(int(most))) }

func (d *dice) split() *dice { return newDice(uint64(d.n(1<<30)), 0) }

func pick[T any](d *dice, from ...T) T { return from[d.n(len(from))] }

// plan is the settings that a seed chooses. Its fields are exported to be printed.
type plan struct {
	Partitions int
	// Assignor is "consumer" for the protocol of KIP-848, and "share" for a share group.
	Assignor string
	Static   bool
	// Handler is "each", "batches", "actors", "collect" or "keyed".
	Handler        string
	Concurrency    int
	Deferred       bool
	HandlerTimeout time.Duration
	Then           troupe.Action
	RetryTopic     bool
	// Output is "none", "at least once" or "exactly once".
	Output      string
	CommitEvery int
	// Aborts has the input written in transactions, some of which abort.
	Aborts bool
	Codec  troupe.Compression

	// The kinds of fault. A run with none shows clean hand-over.
	Crashes, Kills, Network, Moves, Handlers bool

	twists
}

func newPlan(d *dice) plan {
	p := plan{
		Partitions:     pick(d, 1, 2, 3, 4),
		Assignor:       pick(d, "consumer", "consumer", "consumer", "cooperative-sticky", "cooperative-sticky", "cooperative-sticky", "range", "roundrobin", "sticky"),
		Static:         d.oneIn(5),
		Handler:        pick(d, "each", "each", "each", "batches", "batches", "actors", "collect"),
		Concurrency:    pick(d, 1, 1, 3),
		Deferred:       d.oneIn(3),
		HandlerTimeout: pick(d, 0, time.Second),
		Then:           pick(d, troupe.Hold, troupe.Hold, troupe.Skip, troupe.DeadLetter, troupe.DeadLetter, pick(d, troupe.Stop, troupe.DeadLetterAndStop)),
		RetryTopic:     d.oneIn(8),
		Output:         pick(d, "none", "none", "none", "at least once", "exactly once", "exactly once"),
		CommitEvery:    pick(d, 0, 0, 5),
		Aborts:         d.oneIn(3),
		Codec:          pick(d, troupe.Uncompressed, troupe.Snappy),
	}
	if p.Assignor == "consumer" {
		p.Static = false // kfake never ends the session of a static member that has left, and so strands its partitions
	}
	if p.Handler == "actors" || p.Handler == "collect" {
		p.Concurrency = 1
	}
	if p.Handler == "collect" {
		p.Deferred, p.RetryTopic, p.Output = false, false, "none"
	}
	if p.exactlyOnce() && p.Then == troupe.Skip {
		p.Then = troupe.DeadLetter // a skip leaves nothing in the log to count
	}
	if !d.oneIn(6) {
		p.Crashes, p.Kills, p.Network, p.Moves, p.Handlers = d.oneIn(2), d.oneIn(2), !d.oneIn(3), d.oneIn(2), !d.oneIn(3)
	}
	return p
}

func (p plan) faultless() bool {
	return !p.Crashes && !p.Kills && !p.Network && !p.Moves && !p.Handlers && !p.LateEmits
}

func (p plan) exactlyOnce() bool { return p.Output == "exactly once" }

// stops reports whether the failure policy ends a consumer.
func (p plan) stops() bool { return p.Then == troupe.Stop || p.Then == troupe.DeadLetterAndStop }

// clientConfig is what members and the producer share.
func (p plan) clientConfig(brokers []string, l *link) troupe.Config {
	tireless := troupe.RestartPolicy{OnExhausted: troupe.Hold, Backoff: troupe.Backoff{Min: 20 * time.Millisecond, Max: 500 * time.Millisecond}}
	return troupe.Config{
		Brokers:        brokers,
		Dialer:         l.dial,
		ActorSystem:    system,
		Logger:         zap.NewNop(),
		RequestTimeout: 2 * time.Second,
		Restart:        troupe.RestartConfig{Partition: tireless, Connection: tireless, Manager: tireless, Committer: tireless},
		Producer:       troupe.ProducerConfig{Compression: p.Codec, DeliveryTimeout: 4 * time.Second, TransactionTimeout: 5 * time.Second},
	}
}

// memberConfig is that of whichever member runs in a slot.
func (p plan) memberConfig(brokers []string, l *link, slot string) troupe.Config {
	cfg := p.clientConfig(brokers, l)
	cfg.Group, cfg.Topics, cfg.StartAt = group, p.topics(), troupe.Earliest
	cfg.Concurrency, cfg.HandlerTimeout, cfg.DrainTimeout = p.Concurrency, p.HandlerTimeout, 2*time.Second
	cfg.Fetch.MaxWait = 2 * time.Second
	cfg.Commit = troupe.CommitConfig{Interval: 700 * time.Millisecond, Every: p.CommitEvery}
	cfg.Failure = troupe.FailureConfig{Attempts: 2, Backoff: cfg.Restart.Partition.Backoff, Then: p.Then, DeadLetterTopic: deadLetters}
	cfg.Membership = troupe.MembershipConfig{SessionTimeout: sessionTimeout, HeartbeatInterval: heartbeat, RebalanceTimeout: rebalanceTimeout}
	if p.Assignor == "consumer" {
		cfg.Membership.Protocol = troupe.ConsumerProtocol
	} else {
		cfg.Membership.Assignors = []string{p.Assignor}
	}
	cfg.OutOfRange, cfg.Failure.Breaker = p.OutOfRange, p.Breaker
	if p.Unordered {
		cfg.Ordering = troupe.Unordered
	}
	if p.PerSecond > 0 {
		cfg.RateLimit = troupe.Rate(fmt.Sprint(p.PerSecond, "/s"))
	}
	if p.Tight {
		cfg.MemoryLimit, cfg.Producer.BufferLimit = troupe.MiB, bufferLimit
	}
	if p.besieged() {
		// Retries that come quickly would be most of a long run's cost.
		cfg.Failure.Backoff.Max, cfg.Restart.Partition.Backoff.Max = 4*time.Second, 4*time.Second
		cfg.Failure.Backoff.Min, cfg.Restart.Partition.Backoff.Min = 250*time.Millisecond, 250*time.Millisecond
	}
	if p.Static {
		cfg.Membership.InstanceID = slot
	}
	if p.RetryTopic {
		cfg.Failure.RetryDelays = []time.Duration{300 * time.Millisecond}
	}
	if p.exactlyOnce() {
		cfg.Producer.TransactionalID = slot
	}
	if p.shares() {
		p.configureShare(&cfg)
	}
	return cfg
}
