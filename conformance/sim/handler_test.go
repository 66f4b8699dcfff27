package sim_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/conformance/history"
)

const longestHang = 5 * time.Second

var errPlanned = errors.New("planned failure")

// brittleError is returned as a nil pointer. Its methods panic, as most do on one, and name the seed in case nothing
// recovers.
type brittleError struct{}

func (*brittleError) Error() string {
	panic(fmt.Sprint("Error of a nil pointer, at seed ", simulating.Load()))
}

// brittleWrapper also panics when it is only searched.
type brittleWrapper struct{}

func (*brittleWrapper) Error() string { return (*brittleError)(nil).Error() }
func (*brittleWrapper) Unwrap() error {
	panic(fmt.Sprint("Unwrap of a nil pointer, at seed ", simulating.Load()))
}

// failure returns the error of a call or an ack that fails.
func (m *member) failure() error {
	if !m.strays(m.w.BrittleErrors, 2) {
		return errPlanned
	}
	m.w.count("errors whose methods panic")
	m.crashes()
	return pick[error](m.twistDice, (*brittleError)(nil), (*brittleWrapper)(nil))
}

// crashes notes that a worker is to restart, which repeats the records whose ack or output was outstanding.
func (m *member) crashes() {
	m.w.write(history.Event{Kind: history.Fault, Member: m.name, Note: "a call crashes"})
}

// strays reports whether to make use of a twist, this once.
func (m *member) strays(twist bool, oneIn int) bool {
	return twist && m.w.storming.Err() == nil && m.twistDice.oneIn(oneIn)
}

func (m *member) handler() troupe.Handler {
	each := func(ctx context.Context, r troupe.Record) error { return m.handle(ctx, []troupe.Record{r}) }
	switch m.w.Handler {
	case "keyed":
		return m.keyedHandler()
	case "batches":
		return troupe.Batches(func(ctx context.Context, b troupe.Batch) error { return m.handle(ctx, slices.Collect(b.All())) })
	case "actors":
		return troupe.Actors(func(troupe.Partition) troupe.Actor { return troupe.Actor{Record: each, Init: m.init} })
	case "collect":
		return troupe.Collect(troupe.Limits{Records: 7, Wait: 300 * time.Millisecond}, func(ctx context.Context, c troupe.Collection) error {
			return m.handle(ctx, slices.Collect(c.All()))
		})
	}
	return troupe.Each(each)
}

// misbehaves reports whether to, this once.
func (m *member) misbehaves(oneIn int) bool {
	return m.w.Handlers && m.w.storming.Err() == nil && m.dice.oneIn(oneIn)
}

func (m *member) init(context.Context) error {
	if m.misbehaves(10) {
		m.w.write(history.Event{Kind: history.Fault, Member: m.name, Note: "Init fails"})
		return errPlanned
	}
	return nil
}

// poisoned reports whether a record always fails. Unless a policy moves it out of the way, it is cured with the calm.
// So is every record of a key, while that is broken.
func (w *world) poisoned(r troupe.Record) bool {
	return w.broken(r) || w.Handlers && r.Value[len(r.Value)-1] == poisonMark && (w.storming.Err() == nil || w.Then == troupe.Skip || w.Then == troupe.DeadLetter)
}

// call is one call of the handler.
type call struct {
	*member
	// open holds the records that it has not ended yet.
	open []troupe.Record
	// retry says that they come from the retry topic.
	retry bool
	// late says that it leaves its output to its ack, and unacked that no ack comes while the siege lasts.
	late, unacked bool
}

func (m *member) handle(ctx context.Context, records []troupe.Record) error {
	from, known := troupe.PartitionOf(ctx)
	if known {
		m.checkNotPaused(from.TopicPartition)
	}
	m.checkRate(len(records))
	m.checkNoOutage()
	// Events reach the journal through a goroutine. This lets those of the same instant come first.
	if !sleep(ctx, time.Nanosecond) {
		return ctx.Err()
	}
	c := &call{member: m, open: records, retry: known && from.Topic == retries, late: m.strays(m.w.LateEmits, 10)}
	c.tell(history.Started, records)
	defer func() { c.tell(history.Failed, c.open) }()
	if err := c.work(ctx); err != nil {
		return err
	}
	if !c.late && !c.unacked && (!m.w.Deferred || m.dice.oneIn(4)) {
		c.end(history.Finished, len(c.open))
		return nil
	}
	ack := troupe.Defer(ctx)
	c.end(history.Deferred, len(c.open))
	acknowledge := func() { ack.Done(c.settle(ctx, records)) }
	switch {
	case !c.unacked:
		time.AfterFunc(m.dice.upTo(300*time.Millisecond), acknowledge)
	case m.w.HandlerTimeout == 0:
		context.AfterFunc(m.w.besieging, acknowledge)
	}
	return nil
}

// settle returns the outcome of a deferred ack.
func (c *call) settle(ctx context.Context, records []troupe.Record) (err error) {
	if c.misbehaves(20) {
		err = c.failure()
	} else if c.late {
		// Troupe may refuse this output. If it does not, it has to write it.
		c.w.count("calls emitted late")
		c.w.remark(c.name, func() string { return fmt.Sprintf("emits late for %s", originOf(records[0]).encode()) })
		if c.emit(ctx, records) != nil {
			err = errPlanned
		}
	}
	if err != nil {
		c.blame(records, "deferred acks failed")
		c.w.write(history.Event{Kind: history.Fault, Member: c.name, Note: "an ack fails"})
		return err
	}
	c.tell(history.Settled, records)
	return nil
}

func (c *call) emit(ctx context.Context, records []troupe.Record) error {
	for _, r := range records {
		to, m := c.w.outputOf(r)
		if err := troupe.Emit(ctx, r, to, m); err != nil {
			return err
		}
	}
	return nil
}

// putOff has a part of the call, or all of it, come again after a long wait.
func (c *call) putOff() error {
	wait := c.twistDice.upTo(pick(c.twistDice, time.Second, storm))
	if c.twistDice.oneIn(3) {
		c.w.count("calls asked to be retried much later")
		return troupe.RetryAfter(wait, c.failure())
	}
	c.w.count("calls postponed")
	c.end(history.Finished, c.twistDice.n(len(c.open)))
	return troupe.Postpone(c.open[0].Offset, wait)
}

// work is the body of a call, with all the ways in which one goes wrong.
func (c *call) work(ctx context.Context) error {
	if !sleep(ctx, c.dice.upTo(pick(c.dice, time.Millisecond, 60*time.Millisecond))) {
		return ctx.Err()
	}
	if c.strays(c.w.LongJobs, 15) && !sleep(ctx, longJob) {
		return ctx.Err()
	}
	if c.w.Output != "none" && !c.late {
		if err := c.emit(ctx, c.open); err != nil {
			return err
		}
	}
	if c.w.besieged() {
		return c.stick(ctx)
	}
	if time.Now().UnixNano() < c.w.downUntil.Load() {
		return c.meetOutage()
	}
	if i := slices.IndexFunc(c.open, c.w.poisoned); i >= 0 {
		culprit := c.open[i]
		c.blame(c.open[i:i+1], "calls met poison")
		err := c.failure()
		err = pick(c.dice, err, err, err, troupe.Poison(err))
		if c.w.Handler == "batches" && c.dice.oneIn(2) && !c.late {
			c.end(history.Finished, i)
			return troupe.FailedAt(culprit.Offset, err)
		}
		return err
	}
	if c.strays(c.w.Truncations, 25) {
		return c.outlastTruncation(ctx)
	}
	if !c.late && c.strays(c.w.Postpones, 20) {
		return c.putOff()
	}
	if !c.misbehaves(12) {
		return nil
	}
	switch c.dice.n(8) {
	case 0:
		c.blame(c.open, "calls panicked")
		c.crashes()
		panic(c.failure())
	case 1:
		c.blame(c.open, "calls left by Goexit")
		c.crashes()
		runtime.Goexit()
	case 2:
		c.blame(c.open, "calls hung")
		c.tell(history.Hung, c.open)
		time.Sleep(c.dice.upTo(longestHang))
		return nil
	case 3:
		c.blame(c.open, "calls were slow")
		c.w.write(history.Event{Kind: history.Fault, Member: c.name, Note: "a call is slow"})
		sleep(ctx, c.dice.upTo(longestHang))
		return ctx.Err()
	case 4:
		c.w.count("calls asked to be retried later")
		return troupe.RetryAfter(c.dice.upTo(1500*time.Millisecond), errPlanned)
	}
	c.blame(c.open, "calls failed")
	return c.failure()
}

// blame notes that a policy has cause to set records aside.
func (c *call) blame(records []troupe.Record, how string) {
	c.w.count(how)
	for _, r := range records {
		c.w.mark(originOf(r), blamed)
	}
}

func (c *call) end(kind history.Kind, n int) {
	c.tell(kind, c.open[:n])
	c.open = c.open[n:]
}

// tell writes an event for each run of the records. One that has gone through the retry topic has given up its place
// in its partition, so only its fate is noted.
func (c *call) tell(kind history.Kind, records []troupe.Record) {
	var events []history.Event
	for _, r := range records {
		if (kind == history.Finished || kind == history.Settled) && !c.link.dead.Load() {
			c.w.mark(originOf(r), succeeded)
		}
		if c.retry {
			continue
		}
		if n := len(events); n == 0 || events[n-1].Partition != r.Partition || !events[n-1].Adjoins(r.Offset) {
			events = append(events, history.Event{Kind: kind, Member: c.name, Topic: r.Topic, Partition: r.Partition, SameCall: n > 0})
		}
		events[len(events)-1].Add(r.Offset, history.Digest(r.Key, r.Value))
	}
	for _, e := range events {
		c.w.write(e)
	}
}
