package troupe

import (
	"time"

	"github.com/troupe-go/troupe/internal/partitionworker/core"
)

// RetryAfter says that the downstream is at fault, not the record. The record is
// tried again after d, or with zero after a growing backoff. Order is kept, and
// no attempt is spent.
func RetryAfter(d time.Duration, err error) error { return core.RetryAfter(d, err) }

// Outage says that the downstream is failing or throttling every call. All of the consumer's calls stop. After d, or
// with zero after a growing backoff, one call probes, and when one succeeds all go on. Order is kept, and no record
// spends an attempt meanwhile.
func Outage(d time.Duration, err error) error { return core.Outage(d, err) }

// Poison says that trying again is useless: failure.then applies now.
func Poison(err error) error { return core.Poison(err) }

// Undecodable is Poison for a value that cannot be decoded: failure.on_decode applies now.
func Undecodable(err error) error { return core.Undecodable(err) }

// Terminal stops the consumer. The record stays uncommitted, the other partitions
// drain and commit, and Run returns a [RecordError] that wraps err.
func Terminal(err error) error { return core.Terminal(err) }

// FailedAt names the record of a batch that failed, so that those before it
// count as done. err may be any other error that a handler can return.
func FailedAt(offset int64, err error) error { return core.FailedAt(offset, err) }

// Postpone ends a handler's call with no failure. The records before offset are
// done, and the rest are delivered again after d. Nothing is logged or counted.
func Postpone(offset int64, d time.Duration) error { return core.Postpone(offset, d) }

// InStage names the step at which a record failed, for its dead letter's Stage.
// err may be any other error that a handler can return, and keeps its meaning.
func InStage(stage string, err error) error { return core.InStage(stage, err) }
