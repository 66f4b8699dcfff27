package telemetry

import (
	"time"

	"go.uber.org/zap"

	"github.com/troupe-go/troupe/kafka"
)

// StartResolved reports where a partition starts that the group has not committed in this cluster, and why.
type StartResolved struct {
	kafka.TopicPartition
	Offset int64
	Reason string
	// Passed counts the offsets before Offset that start_at leaves unread.
	Passed int64
}

// Kind implements Event. A start that passes records is a warning.
func (e StartResolved) Kind() Kind {
	if e.Passed > 0 {
		return Kind{"start_resolved", zap.WarnLevel, "no committed offset; start_at passes the records that are there"}
	}
	return Kind{"start_resolved", zap.InfoLevel, "first start in this partition"}
}

// StartOffsetIgnored reports an entry of start_offsets that yields to a committed offset.
type StartOffsetIgnored struct {
	kafka.TopicPartition
	Listed, Committed int64
}

// Kind implements Event.
func (StartOffsetIgnored) Kind() Kind {
	return Kind{"start_offset_ignored", zap.WarnLevel, "start_offsets does not apply, since the partition has a committed offset"}
}

// RetriesWaiting reports that a retry or replay partition has entries that are overdue, and that its offset does not
// move. Only the owner of its source reads it, and that is another client, or has it held or paused.
type RetriesWaiting struct {
	kafka.TopicPartition
	Offset, Records int64
}

// Kind implements Event.
func (RetriesWaiting) Kind() Kind {
	return Kind{"retries_waiting", zap.WarnLevel, "retries or replays are overdue: their source belongs to another client, or to a member that does not get on with them"}
}

// OffsetReset reports that out_of_range moved a partition. Passed counts the
// offsets that will never be delivered.
type OffsetReset struct {
	kafka.TopicPartition
	From, To int64
	Passed   int64
}

// Kind implements Event.
func (OffsetReset) Kind() Kind {
	return Kind{"offset_reset", zap.WarnLevel, "the position is outside the log; applying out_of_range"}
}

// LogTruncated reports a log that is shorter than what was read from it, after
// an unclean change of leader or a restore from a backup. Reading resumes at To.
type LogTruncated struct {
	kafka.TopicPartition
	From, To int64
}

// Kind implements Event.
func (LogTruncated) Kind() Kind {
	return Kind{"log_truncated", zap.WarnLevel, "the log was truncated below the position"}
}

// TopicRecreated reports a position that belonged to an earlier topic of the same name.
type TopicRecreated struct {
	kafka.TopicPartition
	// Doubt, unless empty, says that the topic may be a mirror instead, and what to do then.
	Doubt string
}

// Kind implements Event.
func (TopicRecreated) Kind() Kind {
	return Kind{"topic_recreated", zap.WarnLevel, "the topic was deleted and created again; starting at its beginning"}
}

// Seeked reports a seek.
type Seeked struct {
	kafka.TopicPartition
	From, To int64
}

// Kind implements Event.
func (Seeked) Kind() Kind {
	return Kind{"seeked", zap.InfoLevel, "position moved by the application"}
}

// HandlerFailed reports a call that returned an error, panicked or timed out.
// Offset and LastOffset differ for a batch. Attempts counts those spent so far.
type HandlerFailed struct {
	kafka.TopicPartition
	Offset, LastOffset int64
	// Key is empty unless show_keys is set, and one record is known to have failed.
	Key      string
	Attempts int
	Err      error
}

// Kind implements Event.
func (HandlerFailed) Kind() Kind {
	return Kind{"handler_failed", zap.WarnLevel, "the handler failed"}
}

// PartitionHeld reports each failure of a record that is out of attempts under
// `hold`, or of a batch that cannot be read. Offset is -1 if its parked keys or its state keep it from starting.
type PartitionHeld struct {
	kafka.TopicPartition
	Offset int64
	// Key is empty unless show_keys is set, and one record is known to have failed.
	Key      string
	Attempts int
	Err      error
}

// Kind implements Event.
func (e PartitionHeld) Kind() Kind {
	if e.Offset < 0 {
		return Kind{"partition_held", zap.ErrorLevel, "the partition is held, and cannot start"}
	}
	return Kind{"partition_held", zap.ErrorLevel, "the partition is held at a record that keeps failing"}
}

// RecordSkipped reports a record that `skip`, or an operator, gave up on.
type RecordSkipped struct {
	kafka.TopicPartition
	Offset int64
	// Key is empty unless show_keys is set.
	Key      string
	Attempts int
	Err      error
}

// Kind implements Event.
func (RecordSkipped) Kind() Kind {
	return Kind{"record_skipped", zap.WarnLevel, "record skipped"}
}

// CommitMetadataLimited reports that a broker has refused a commit's finished offsets for their size. The commit is sent
// again, and from now on its metadata has at most Bytes.
type CommitMetadataLimited struct{ Bytes int }

// Kind implements Event.
func (CommitMetadataLimited) Kind() Kind {
	return Kind{"commit_metadata_limited", zap.WarnLevel, "the broker's offset.metadata.max.bytes leaves less room for finished offsets"}
}

// RecordsWillRepeat reports finished records, past an unfinished one, that the commit cannot hold.
type RecordsWillRepeat struct {
	kafka.TopicPartition
	Offset int64
	Count  int
}

// Kind implements Event.
func (RecordsWillRepeat) Kind() Kind {
	return Kind{"records_will_repeat", zap.WarnLevel, "finished records lie past an unfinished one, and will be delivered again"}
}

// HandlerSlow reports a call, or a deferred ack, that is still outstanding.
// Offset is -1 for a call that is not about records.
type HandlerSlow struct {
	kafka.TopicPartition
	Offset  int64
	Running time.Duration
	Stack   string
}

// Kind implements Event.
func (HandlerSlow) Kind() Kind {
	return Kind{"handler_slow", zap.WarnLevel, "a handler call is taking long"}
}

// HandlerAbandoned reports a fenced call that did not return. Its goroutine is
// left to itself, and nothing that it does is committed.
type HandlerAbandoned struct {
	kafka.TopicPartition
	Stack string
}

// Kind implements Event.
func (HandlerAbandoned) Kind() Kind {
	return Kind{"handler_abandoned", zap.ErrorLevel, "a handler call ignored its context and was abandoned"}
}

// RetryScheduled reports a record that was written To a retry topic, where it waits for Delay.
type RetryScheduled struct {
	kafka.TopicPartition
	Offset int64
	// Key is empty unless show_keys is set.
	Key string
	To  string
	// Retry counts the retry topics from 1, and Attempts the failed calls in all of them.
	Retry    int
	Delay    time.Duration
	Attempts int
	Err      error
}

// Kind implements Event.
func (RetryScheduled) Kind() Kind {
	return Kind{"retry_scheduled", zap.WarnLevel, "record moved to a retry topic"}
}

// DeadLettered reports a dead letter that was stored. The partition and offset are
// where it was last read, which may be a retry topic; ID has its origin.
type DeadLettered struct {
	kafka.TopicPartition
	Offset int64
	// Key is empty unless show_keys is set.
	Key string
	// To is the dead-letter topic, or empty for the application's sink.
	To        string
	ID, Stage string
	Attempts  int
	Err       error
}

// Kind implements Event.
func (DeadLettered) Kind() Kind {
	return Kind{"dead_lettered", zap.WarnLevel, "record dead-lettered"}
}

// SetAsideFailed reports each failed write of a retry or a dead letter. Writes counts them.
type SetAsideFailed struct {
	kafka.TopicPartition
	Offset int64
	Writes int
	Err    error
}

// Kind implements Event.
func (SetAsideFailed) Kind() Kind {
	return Kind{"set_aside_failed", zap.ErrorLevel, "the partition is held at a record whose retry or dead letter cannot be written"}
}

// StreamFailed reports a stream that ended on an error, other than the end of its context or its client.
type StreamFailed struct {
	kafka.TopicPartition
	Offset int64
	Err    error
}

// Kind implements Event.
func (StreamFailed) Kind() Kind {
	return Kind{"stream_failed", zap.ErrorLevel, "a stream ended on an error"}
}

// PauseChanged reports a call of Pause or Resume. With no Partitions, it was for all.
type PauseChanged struct {
	Paused     bool
	Partitions []kafka.TopicPartition
}

// Kind implements Event.
func (PauseChanged) Kind() Kind {
	return Kind{"pause_changed", zap.InfoLevel, "paused or resumed by the application"}
}
