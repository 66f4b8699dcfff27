package control

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/brief"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

var (
	errExpired = errors.New("the order had expired when it arrived, by the owner's clock")
	asidePoll  = supervisor.Backoff{Min: 5 * time.Millisecond, Max: 250 * time.Millisecond}
)

// obey carries out the release in a record and answers it, unless it is another member's or has been obeyed before.
func (a *Agent) obey(ctx context.Context, record *kafka.Record) (obeyed bool) {
	r, err := decode[Release](record)
	if err != nil {
		a.cfg.Bus.Emit(telemetry.ControlFailed{Err: fmt.Errorf("an order is ignored: %w", err)})
	}
	if r.Member != a.id || !a.claim(r) {
		return false
	}
	var answer Answer
	if answer.Accepted, err = a.release(ctx, r); err != nil {
		answer.Error = brief.Text(err.Error())
	}
	target := fmt.Sprintf("%v at offset %d", r.TopicPartition, r.Offset)
	if r.AllRecords {
		target = "all records of the key that is parked in " + target
	}
	a.cfg.Bus.Emit(telemetry.OrderTaken{Order: brief.Text(r.Action), Target: brief.Text(target), By: giverOf(record), Err: err})
	if err := a.store(ctx, Orders, answerMessage(r.ID, answer)); err != nil && ctx.Err() == nil {
		a.cfg.Bus.Emit(telemetry.ControlFailed{Err: fmt.Errorf("answering an order: %w", err)})
	}
	return true
}

// claim reports whether a release is new. The orders are read again after each failure.
func (a *Agent) claim(r Release) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	_, seen := a.obeyed[r.ID]
	a.obeyed[r.ID] = r.Expires
	maps.DeleteFunc(a.obeyed, func(_ string, expires time.Time) bool { return time.Since(expires) > 2*ordersKept })
	return !seen
}

// release waits until the record has been set aside. It ends a little before the order expires, so that whoever
// gave it still hears why not.
func (a *Agent) release(ctx context.Context, r Release) (accepted bool, err error) {
	left := time.Until(r.Expires)
	if left <= 0 {
		return false, errExpired
	}
	ctx, cancel := context.WithTimeout(ctx, left-left/5)
	defer cancel()
	// Behind another key's failure, the position does not pass the record.
	var setAside atomic.Bool
	defer a.cfg.Bus.Subscribe(func(e telemetry.Event) {
		skipped, _ := e.(telemetry.RecordSkipped)
		dead, _ := e.(telemetry.DeadLettered)
		if skipped.TopicPartition == r.TopicPartition && skipped.Offset == r.Offset || dead.TopicPartition == r.TopicPartition && dead.Offset == r.Offset {
			setAside.Store(true)
		}
	})()
	if err := a.cfg.Release(ctx, r); err != nil {
		return errors.Is(err, context.DeadlineExceeded), err
	}
	for attempt := 1; ; attempt++ {
		_, partitions := a.cfg.Snapshot()
		i := slices.IndexFunc(partitions, func(p telemetry.Partition) bool { return p.TopicPartition == r.TopicPartition })
		switch {
		case setAside.Load(), i >= 0 && partitions[i].Position > r.Offset:
			return true, nil
		case i < 0:
			return false, errors.New("the partition has moved to another member meanwhile")
		case asidePoll.Wait(ctx, attempt) == nil:
		case partitions[i].Failure != nil:
			return true, fmt.Errorf("the partition is %s: %s", partitions[i].State, partitions[i].Failure.Error)
		default:
			return true, fmt.Errorf("the partition is %s", partitions[i].State)
		}
	}
}
