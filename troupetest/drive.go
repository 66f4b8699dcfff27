package troupetest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/telemetry"
)

// Outcome is what became of the messages that a handler was driven with. A message's offset is its index.
type Outcome struct {
	// Finished counts the messages, from the first, that were handled or set aside: the offset that would be committed.
	Finished int
	// Failures has each call that returned an error, panicked or timed out, in order. A Terminal error is in Err.
	Failures []telemetry.HandlerFailed
	// Skipped has the offsets that the failure policy skipped.
	Skipped []int64
	// DeadLetters has those that were written, to the topic or to the config's sink.
	DeadLetters []troupe.DeadLetterEntry
	// Held is the failure at which the partition was held, or nil.
	Held *telemetry.Failure
	// Parked has the keys that were still parked. Their messages count as finished.
	Parked []telemetry.ParkedKey
	// Waiting is set if Drive gave up on a message that kept waiting: it came to the handler 1,000 times, or the
	// cluster's Patience ran out.
	Waiting bool
	// Err is what Run would have returned.
	Err error
}

// mostCalls is how often Drive lets one message come to the handler. Time alone would not end waits of zero.
const mostCalls = 1000

// onRepeats returns a verbose subscriber that calls giveUp once a message has had mostCalls.
func onRepeats(giveUp func()) func(telemetry.Event) {
	calls := map[telemetry.ProcessStarted]int{}
	return func(e telemetry.Event) {
		if call, ok := e.(telemetry.ProcessStarted); ok {
			calls[call]++
			if calls[call] == mostCalls {
				giveUp()
			}
		}
	}
}

// Drive gives a handler the messages, and returns what became of them. It is [Cluster.Drive] with the default config,
// on a new cluster and in virtual time. It makes its own synctest bubble, so do not call it inside one.
func Drive(t *testing.T, handler troupe.Handler, messages ...troupe.Message) (outcome Outcome) {
	t.Helper()
	Run(t, func(t *testing.T, k *Cluster) {
		t.Helper()
		outcome = k.Drive(troupe.Config{}, handler, messages...)
	})
	return outcome
}

// Drive gives a handler the messages, as the only partition of cfg's first topic or of DefaultTopic, which must be
// empty. It returns when all are finished, one is held or keeps waiting, or the consumer has stopped, and shuts the
// handler down. A keyed actor's state cannot be read after that, so look at its output, or use [Cluster.Start].
func (k *Cluster) Drive(cfg troupe.Config, handler troupe.Handler, messages ...troupe.Message) (o Outcome) {
	k.t.Helper()
	topic := append(slices.Clone(cfg.Topics), DefaultTopic)[0]
	if written := k.Send(troupe.To(topic).Partition(0), messages...); len(written) > 0 && written[0].Offset > 0 {
		k.must("driving", errors.New("the topic already has records; use another, or a new cluster"))
	}
	// Outcome is about the handler, whatever the application does about offsets.
	cfg.Topics, cfg.TopicPattern, cfg.Assign, cfg.Commit = []string{topic}, "", nil, troupe.CommitConfig{}
	cfg.StartAt, cfg.StartOffsets = troupe.Earliest, nil
	var mu sync.Mutex
	sink := cfg.Failure.DeadLetterSink
	if sink != nil {
		cfg.Failure.DeadLetterSink = func(ctx context.Context, e troupe.DeadLetterEntry) error {
			err := sink(ctx, e)
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				o.DeadLetters = append(o.DeadLetters, e)
			}
			return err
		}
	}
	repeating, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	cfg.VerboseSubscribers = append(slices.Clone(cfg.VerboseSubscribers), onRepeats(giveUp))
	c := k.Start(cfg, handler)
	context.AfterFunc(repeating, c.Stop)
	unfinished := k.await(func() error {
		if p, held := c.held(); held || c.stopped() {
			o.Held = p.Failure
			return nil
		}
		return c.backlog()
	})
	if !c.stopped() && !c.Snapshot().Member.Settled {
		k.must("driving", unfinished) // the handler is not what it waits for
	}
	o.Waiting, o.Parked = unfinished != nil || repeating.Err() != nil, c.Parked()
	c.Stop()
	o.Err = c.WaitStopped()
	o.Finished, o.Failures = int(max(0, c.Committed(topic)[0])), Events[telemetry.HandlerFailed](c)
	for _, skipped := range Events[telemetry.RecordSkipped](c) {
		o.Skipped = append(o.Skipped, skipped.Offset)
	}
	if sink == nil {
		o.DeadLetters = slices.DeleteFunc(c.DeadLetters(), func(e troupe.DeadLetterEntry) bool { return e.Topic != topic })
	}
	return o
}
