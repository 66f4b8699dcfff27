package partitionworker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/kafka"
)

var (
	errEmitOutside   = Terminal(errors.New("troupe.Emit must be called during a Record or Batch call, with that call's context"))
	errEmitWithReuse = Terminal(errors.New("reuse_buffers: records would be overwritten before their output is acknowledged; set it to false"))
)

// Emit adds a message to the output of the call in progress, as that of the record at source.
func Emit(ctx context.Context, source int64, to *producer.Target, m *kafka.Message) error {
	c, ok := ctx.(*call)
	if !ok {
		c, ok = ctx.Value(callKey{}).(*call)
	}
	if !ok || !c.takesRecords {
		return errEmitOutside
	}
	r := c.runner
	if r.fetch.ReuseBuffers && !r.transactional {
		return errEmitWithReuse
	}
	if to.Topic() != c.checkedTopic || c.checkedTopic == "" {
		if err := kafka.CheckTopic(to.Topic()); err != nil {
			return Poison(err)
		}
		c.checkedTopic = to.Topic()
	}
	if err := r.p.cfg.Producer.Check(to, m); err != nil {
		return Poison(err)
	}
	if r.p.queued {
		source = c.first
	}
	if c.output == nil {
		c.output = committer.NewOutput()
	}
	c.output.Add(source, to, m)
	return nil
}

// StageEntry is the Write of an exactly-once consumer: the entry commits with the offset of its record.
func StageEntry(from Control, offset int64, to producer.Target, m *kafka.Message) error {
	r := from.r
	if err := r.p.cfg.Producer.Check(&to, m); err != nil {
		return err
	}
	entry := committer.NewOutput()
	entry.Add(offset, new(producer.Verbatim(to)), m)
	r.p.progress.Stage(r.counter, offset, offset, entry)
	return nil
}

// passStaged is setAside for a record whose entry is staged. A restart drops an
// entry that the progress has not passed, so the strike stays spent, to stage it again.
func (r *runner) passStaged(t *task, s strike) {
	s.last, s.crashes, s.unwritten = t.first, 0, nil
	r.p.pardon(r, t.first)
	r.p.editStrikes(r, func(strikes map[int64]strike) { strikes[t.first] = s })
	r.retire(t)
}

// Postpone ends a call with no failure. The records before offset are done, and the rest come again after d.
func Postpone(offset int64, d time.Duration) error {
	return &verdict{kind: doneBefore, offset: offset, err: &verdict{kind: outOfTurn, delay: d, err: errPostponed}}
}

var errPostponed = errors.New("the handler postponed the record")

// crowdedOut reports whether staged output leaves no room for more.
func (r *runner) crowdedOut() bool { return r.transactional && r.p.progress.Crowded(r.signal) }

// write deals with the output of an attempt that ended with err. It returns the
// attempt's outcome now, or reports that acknowledgements will bring it.
func (r *runner) write(t *task, err error) (awaited bool, _ error) {
	output, last := t.output, t.last
	t.output = nil
	if named := find(err, failedAt|doneBefore); named != nil && t.first < named.offset && named.offset <= t.last {
		var failed *committer.Output
		output, failed = output.Split(named.offset)
		failed.Release()
		last = named.offset - 1
	} else if err != nil {
		output.Release()
		output = nil
	}
	if current, _ := r.p.progress.Current(); output == nil || current != r.counter {
		return false, err
	}
	if r.transactional {
		r.p.progress.Stage(r.counter, t.first, last, output)
		return false, err
	}
	if t.struck {
		// If the first record's output keeps failing, that of the others must not pile up.
		var own *committer.Output
		own, output = output.Split(t.first + 1)
		if failure := r.send(own).wait(r.ctx); failure != nil {
			return false, failure
		}
	}
	sent := r.send(output)
	if err != nil {
		return false, cmp.Or(sent.wait(r.ctx), err)
	}
	r.window.outstanding++
	t.run.outliveChunk(1)
	go func() { r.report(outcome{task: t, err: sent.wait(r.ctx), final: true}) }()
	return true, nil
}

// receipts are the futures of an output, each with the record that it came from.
type receipts []receipt

type receipt struct {
	producer.Future
	source int64
}

// send blocks while the producer's buffer is full, which bounds the pending acknowledgements. o may be nil.
func (r *runner) send(o *committer.Output) receipts {
	if o == nil {
		return nil
	}
	defer o.Release()
	cfg := r.p.cfg
	cfg.StartProducer()
	sent := make(receipts, 0, o.Len())
	for e := range o.All() {
		sent = append(sent, receipt{cfg.Producer.Send(r.ctx, &e.To, &e.Message), e.Source})
	}
	return sent
}

// wait returns a verdict on the oldest record whose output failed, or nil.
func (sent receipts) wait(ctx context.Context) (failure error) {
	var oldest int64
	for _, s := range sent {
		if _, err := s.Wait(ctx); err != nil && (failure == nil || s.source < oldest) {
			failure, oldest = err, s.source
		}
	}
	var code kafka.Code
	errors.As(failure, &code)
	switch {
	case failure == nil:
		return nil
	case code == kafka.MessageTooLarge, code == kafka.InvalidRecord, code == kafka.InvalidTimestamp:
		failure = Poison(failure)
	case code == kafka.TopicAuthorizationFailed:
		failure = Terminal(failure)
	default:
		failure = RetryAfter(0, failure)
	}
	return FailedAt(oldest, failure)
}
