package envelope

import "context"

// controlSegmentBytes is small, since compaction never touches a log's newest segment, and reports fill one quickly.
const controlSegmentBytes = "4194304"

// ControlTopic is where a group's members report, and take their orders.
func ControlTopic(group string) string { return namePart(group) + infix + "control" }

// EnsureControl makes sure that a group's control topic exists, and that it keeps a pause for ever.
func (t Topics) EnsureControl(ctx context.Context, group string, partitions int) (string, error) {
	topic, err := t.ensure(ctx, ControlTopic(group), partitions, "compact", "segment.bytes", controlSegmentBytes)
	if err == nil {
		_, err = t.CheckCompacted(ctx, topic)
	}
	return topic, err
}
