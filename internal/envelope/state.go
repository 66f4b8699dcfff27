package envelope

import (
	"context"
)

// stateSegmentBytes is small, since compaction never touches a log's newest segment, and a restore reads all of that.
const stateSegmentBytes = "67108864"

// State finds a keyed actor's state topic, or creates it with so many partitions, and returns its settings if the
// cluster shows them. It never grows one.
func (qs *Queues) State(ctx context.Context, actor, source string, partitions int) (topic string, configs map[string]string, err error) {
	usual := StateTopic(qs.Group, actor)
	topic, view, err := qs.Topics.Locate(ctx, usual)
	if err == nil && len(view.Topics[topic].Partitions) == 0 {
		topic, err = qs.Topics.ensure(ctx, usual, partitions, "compact", "segment.bytes", stateSegmentBytes)
	}
	if err == nil {
		configs, err = qs.Topics.CheckCompacted(ctx, topic)
	}
	if err == nil {
		qs.found.Store(topic, Queue{Topic: topic, Source: source, Parked: true}) // its timers are tried as parked records are
	}
	return topic, configs, err
}
