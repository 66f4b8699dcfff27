package partitionworker

import "errors"

// The errors that reach the application.
var (
	// ErrFenced is why a handler's context ends when its work no longer counts.
	ErrFenced = errors.New("the partition's worker was fenced")
	// ErrHandlerTimeout is the failure of a call that outlasted handler_timeout.
	ErrHandlerTimeout = errors.New("the handler outlasted handler_timeout")
	// ErrNotHeld is the error of releasing a record that does not stop its partition.
	ErrNotHeld = errors.New("no record is held at that offset")
	// ErrNotParked is the error of an order for a key that is not parked.
	ErrNotParked    = errors.New("no parked key has its oldest record at that offset")
	errBehindParked = errors.New("it was parked behind an earlier record of its key")
	// ErrMailboxFull means that the handler has MailLimit messages waiting.
	ErrMailboxFull = errors.New("the handler has too many messages waiting")
	// ErrCallCycle means that the call would wait, directly or not, for the handler that makes it.
	ErrCallCycle = errors.New("the call would wait for the handler that makes it; use Cast")
	// ErrNoCallback means that the handler's Actor has no function for the message.
	ErrNoCallback = errors.New("the handler does not take that kind of message")

	errReleased = errors.New("an operator released the record while its call was outstanding")
	errCrashed  = errors.New("the handler crashed before it answered")
	errNowhere  = errors.New("a consumer with no group needs failure.dead_letter_topic to dead-letter a record")
)
