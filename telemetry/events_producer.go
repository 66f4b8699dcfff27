package telemetry

import "go.uber.org/zap"

// SendFailed reports records whose futures have failed. Partition is -1 if they had none yet.
type SendFailed struct {
	Topic     string
	Partition int32
	Records   int
	Err       error
}

// Kind implements Event.
func (SendFailed) Kind() Kind {
	return Kind{"send_failed", zap.WarnLevel, "records were not sent"}
}

// SendStalled reports a partition whose batches keep failing. They are tried until delivery_timeout.
type SendStalled struct {
	Topic     string
	Partition int32
	Attempts  int
	Err       error
}

// Kind implements Event.
func (SendStalled) Kind() Kind {
	return Kind{"send_stalled", zap.WarnLevel, "a partition cannot be written yet"}
}

// SequenceReset reports that a broker no longer knew a partition's sequence
// numbers, as after retention, an unclean election or a wipe. Sending goes on under a new producer id.
type SequenceReset struct {
	Topic     string
	Partition int32
	Err       error
}

// Kind implements Event.
func (SequenceReset) Kind() Kind {
	return Kind{"sequence_reset", zap.WarnLevel, "the broker lost the producer's sequence"}
}

// CodecRefused reports that the brokers do not take the default codec. Batches go uncompressed from then on.
type CodecRefused struct {
	Codec string
	Err   error
}

// Kind implements Event.
func (CodecRefused) Kind() Kind {
	return Kind{"codec_refused", zap.WarnLevel, "sending uncompressed; set producer.compression to none, or to a codec that the brokers take"}
}

// IdempotenceRefused reports that a producer which can do without a producer id was refused one, as that of retries and
// dead letters may be. It goes on without, so a lost answer may repeat a record.
type IdempotenceRefused struct {
	Err error
}

// Kind implements Event.
func (IdempotenceRefused) Kind() Kind {
	return Kind{"idempotence_refused", zap.WarnLevel, "sending without a producer id"}
}

// CallbackPanicked reports a panic in a future's callback. The other callbacks still run.
type CallbackPanicked struct {
	Stack string
}

// Kind implements Event.
func (CallbackPanicked) Kind() Kind {
	return Kind{"callback_panicked", zap.ErrorLevel, "a send's callback panicked"}
}

// TransactionCommitted reports a transaction whose records and offsets now count.
type TransactionCommitted struct {
	TransactionalID string
}

// Kind implements Event.
func (TransactionCommitted) Kind() Kind {
	return Kind{"transaction_committed", zap.DebugLevel, "transaction committed"}
}

// TransactionAborted reports a transaction that was undone, and why.
type TransactionAborted struct {
	TransactionalID string
	Err             error
}

// Kind implements Event.
func (TransactionAborted) Kind() Kind {
	return Kind{"transaction_aborted", zap.InfoLevel, "transaction aborted"}
}

// TransactionsEnded reports a producer that can begin no more transactions, most often because it was fenced.
type TransactionsEnded struct {
	TransactionalID string
	Err             error
}

// Kind implements Event.
func (TransactionsEnded) Kind() Kind {
	return Kind{"transactions_ended", zap.ErrorLevel, "the transactional producer cannot go on"}
}
