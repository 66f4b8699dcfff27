package gate

import (
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/troupe-go/troupe/telemetry"
)

// burstTime is how much of an unused rate may be saved up. A downstream that counts by the second then sees at most a
// tenth more than the limit.
const burstTime = 100 * time.Millisecond

// Burst returns the most records that a rate gives at once, which is the size that batches are to be cut to.
func Burst(perSecond float64) int { return int(min(max(1, perSecond*burstTime.Seconds()), 1<<30)) }

// Rate caps the records that are given to a consumer's handler in a time. The zero value admits all. Its lock comes
// after any other.
type Rate struct {
	mu sync.Mutex
	// bucket has a token for each record that may be given. It is nil if there is no limit.
	bucket *rate.Limiter
	line   line[*tokens]
	alarm  alarm
}

// Set changes the rate, or with zero lifts it.
func (r *Rate) Set(perSecond float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case perSecond == 0:
		r.bucket = nil
	case r.bucket == nil:
		r.bucket, r.alarm.ring = rate.NewLimiter(rate.Limit(perSecond), Burst(perSecond)), r.ring
	default:
		r.bucket.SetLimit(rate.Limit(perSecond))
		r.bucket.SetBurst(Burst(perSecond))
	}
	r.serve()
}

// Gate returns one runner's gate. wake must not block.
func (r *Rate) Gate(wake func()) Gate {
	t := &tokens{rate: r, wake: wake}
	t.place.owner = t
	return t
}

func (r *Rate) ring() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.serve()
}

// missing returns how many more tokens a runner's call needs. One for more than the burst pays the rest afterwards.
// Like the methods below, it needs the lock.
func (r *Rate) missing(t *tokens) int {
	if r.bucket == nil {
		return 0
	}
	return max(0, min(t.wanted, r.bucket.Burst())-t.kept)
}

// take gives a runner the tokens that it is missing, if there are enough.
func (r *Rate) take(t *tokens) bool {
	n := r.missing(t)
	if n > 0 && !r.bucket.AllowN(time.Now(), n) {
		return false
	}
	t.kept += n
	return true
}

// charge takes tokens whether there are any or not, or with a negative number gives them back.
func (r *Rate) charge(n int) {
	for n != 0 && r.bucket != nil {
		part := min(n, r.bucket.Burst())
		r.bucket.ReserveN(time.Now(), part)
		n -= part
	}
}

// serve gives tokens to those that wait, and sets the alarm for the first that has to wait on.
func (r *Rate) serve() {
	for r.line.len() > 0 {
		next := r.line.first()
		if !r.take(next) {
			seconds := (float64(r.missing(next)) - r.bucket.Tokens()) / float64(r.bucket.Limit())
			// At a high rate, a millisecond gathers tokens for many calls. An hour keeps the conversion in range.
			r.alarm.set(max(time.Duration(min(seconds, 3600)*float64(time.Second))+1, time.Millisecond))
			return
		}
		r.line.leave(&next.place)
		next.wake()
	}
	r.alarm.stop()
}

// tokens is one runner's part in a Rate, whose lock guards it.
type tokens struct {
	rate  *Rate
	wake  func()
	place place[*tokens]
	// wanted is the records of the next call, and kept the tokens that it has.
	wanted, kept int
	closed       bool
}

func (*tokens) Name() telemetry.Gate { return telemetry.RateGate }

func (t *tokens) Ready(c *Call) bool {
	r := t.rate
	r.mu.Lock()
	defer r.mu.Unlock()
	if t.closed {
		return false
	}
	t.wanted = c.Records
	if (r.line.len() == 0 || r.missing(t) == 0) && r.take(t) {
		r.line.leave(&t.place)
		return true
	}
	r.line.join(&t.place)
	if r.line.first() == t {
		r.serve()
	}
	return t.place.element == nil
}

func (t *tokens) Begin(c *Call) {
	t.rate.mu.Lock()
	defer t.rate.mu.Unlock()
	t.rate.charge(c.Records - t.kept)
	c.charged, t.kept = c.Records, 0
	t.place.served()
}

// Done makes the charge that of the records that were really given. If none was, the runner's next call has the tokens:
// a parked key's records would otherwise use up its partition's turns.
func (t *tokens) Done(c *Call) {
	if c.Records == c.charged {
		return
	}
	r := t.rate
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.Records == 0 && !t.closed && r.bucket != nil {
		t.kept += c.charged
	} else {
		r.charge(c.Records - c.charged)
	}
	r.serve()
}

func (t *tokens) Yield() {
	t.rate.mu.Lock()
	defer t.rate.mu.Unlock()
	t.yield()
}

func (t *tokens) yield() {
	t.rate.line.leave(&t.place)
	t.rate.charge(-t.kept)
	t.kept = 0
	t.rate.serve()
}

func (t *tokens) Close() {
	t.rate.mu.Lock()
	defer t.rate.mu.Unlock()
	t.closed = true
	t.yield()
}
