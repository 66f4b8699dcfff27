package state

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/kafka"
)

// topic is the state topic, as the consumer first found it.
type topic struct {
	name       string
	id         kafka.TopicID
	log        Log
	partitions int32
	// keepsDeletions is its delete.retention.ms.
	keepsDeletions time.Duration
	// maxBytes is the largest record that can be written, by the setting limitedBy.
	maxBytes  int
	limitedBy string
}

// usualDeleteRetention is Kafka's default, for a topic whose settings the cluster does not show.
const usualDeleteRetention = 24 * time.Hour

// layoutError says that the topics do not fit the state. No retry mends that.
type layoutError struct{ text string }

func (e *layoutError) Error() string { return e.text }

func badLayout(text string) error { return actors.Final(&layoutError{text}) }

// Prepare finds or creates the state topic, and fails if the actor's topics, which are in view, do not fit it. One
// goroutine at a time may call it. ts may be nil.
func (ts *Tables) Prepare(ctx context.Context, view *actors.View) error {
	if ts == nil {
		return nil
	}
	cfg := &ts.cfg
	partitions := len(view.Topics[cfg.Topics[0]].Partitions)
	if partitions == 0 {
		return nil // nothing is assigned before it exists
	}
	if ts.topic.Load() != nil {
		ts.lookUpStamps(0) // for two members that have each seen another partitioner at the same moment
		_, err := ts.refresh(ctx)
		return err
	}
	if err := ts.checkAlike(view); err != nil {
		return err
	}
	name, configs, err := cfg.Queues.State(ctx, cfg.Actor.Name, cfg.Topics[0], partitions)
	if err == nil {
		view, err = cfg.Cluster.Refresh(ctx, name)
	}
	if err == nil {
		err = view.Topics[name].Err
	}
	if err != nil {
		return err
	}
	t := &topic{
		name: name, id: view.Identity(name), log: LogOf(&view.ClusterMetadata, name), partitions: int32(len(view.Topics[name].Partitions)),
		keepsDeletions: usualDeleteRetention, maxBytes: cfg.MaxBytes, limitedBy: cfg.LimitedBy,
	}
	if millis, err := strconv.ParseInt(configs["delete.retention.ms"], 10, 64); err == nil {
		t.keepsDeletions = time.Duration(min(millis, 1<<42)) * time.Millisecond // more would overflow
	}
	if bytes, err := strconv.Atoi(configs["max.message.bytes"]); err == nil && bytes <= t.maxBytes {
		t.maxBytes, t.limitedBy = bytes, "its max.message.bytes and "+cfg.LimitedBy
	}
	if ts.topic.CompareAndSwap(nil, t) {
		close(ts.found)
	}
	return ts.check(view)
}

// refresh returns the state topic, once the latest metadata shows that it still fits.
func (ts *Tables) refresh(ctx context.Context) (*topic, error) {
	select {
	case <-ts.found:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	t := ts.topic.Load()
	view, err := ts.cfg.Cluster.Refresh(ctx, append([]string{t.name}, ts.cfg.Topics...)...)
	if err != nil {
		return nil, err
	}
	return t, ts.check(view)
}

func (ts *Tables) check(view *actors.View) error {
	t, first := ts.topic.Load(), ts.cfg.Topics[0]
	if view.Replaced(t.name, t.id) {
		return badLayout(fmt.Sprintf("the state topic %q was deleted while it was in use; start the consumer again to see how to go on", t.name))
	}
	if n := int32(len(view.Topics[first].Partitions)); n > 0 && n != t.partitions {
		return badLayout(fmt.Sprintf("topic %q has %d partitions, and its state in %q has %d, so keys are no longer where their state is; "+
			"copy the records into a new topic, and run the actor on that under a new name, or drop the state with %s",
			first, n, t.name, t.partitions, ts.cfg.command("reset --to latest")))
	}
	return ts.checkAlike(view)
}

func (ts *Tables) checkAlike(view *actors.View) error {
	first := ts.cfg.Topics[0]
	for _, joined := range ts.Joined() {
		if n, m := len(view.Topics[first].Partitions), len(view.Topics[joined].Partitions); n > 0 && m > 0 && n != m {
			return badLayout(fmt.Sprintf("topic %q has %d partitions and %q has %d, so the records of a key would not meet; "+
				"copy one of them into a topic with as many as the other, and read that", first, n, joined, m))
		}
	}
	return nil
}
