package telemetry

import (
	"time"

	"go.uber.org/zap"

	"github.com/troupe-go/troupe/kafka"
)

// The events of this file come with every request or handler call. Only verbose
// subscribers get them. They are neither logged nor in a snapshot's Counts, and
// with no such subscriber they are made only if a Monitor's totals need them.

// RequestStarted reports a request on its way to a broker. API is Kafka's name
// for it, such as Fetch, Produce, Metadata, OffsetCommit, JoinGroup, SyncGroup,
// Heartbeat or LeaveGroup. Only verbose subscribers get it.
type RequestStarted struct {
	// ID is the same in the request's RequestFinished.
	ID   uint64
	API  string
	Addr string
}

// Kind implements Event.
func (RequestStarted) Kind() Kind {
	return Kind{"request_started", zap.DebugLevel, "request started"}
}

// RequestFinished follows each RequestStarted. Err is a failure of the socket or
// of the response as a whole, not of one partition. Only verbose subscribers get it.
type RequestFinished struct {
	RequestStarted
	Took time.Duration
	Err  error
}

// Kind implements Event.
func (RequestFinished) Kind() Kind {
	return Kind{"request_finished", zap.DebugLevel, "request finished"}
}

// Fetched reports the offsets from Offset up to Next that a fetch brought, and
// their Bytes as the broker stores them. Only verbose subscribers get it.
type Fetched struct {
	kafka.TopicPartition
	Offset, Next int64
	Bytes        int
}

// Kind implements Event.
func (Fetched) Kind() Kind {
	return Kind{"fetched", zap.DebugLevel, "fetched"}
}

// Produced reports a batch that was acknowledged. Bytes is after compression, and
// Took counts from its first record's Send. Only verbose subscribers get it.
type Produced struct {
	kafka.TopicPartition
	Offset         int64
	Records, Bytes int
	Took           time.Duration
}

// Kind implements Event.
func (Produced) Kind() Kind {
	return Kind{"produced", zap.DebugLevel, "produced"}
}

// ProcessStarted reports that the handler is being given records, from Offset on: one,
// a batch, or a run of calls with one each. Only verbose subscribers get it.
type ProcessStarted struct {
	kafka.TopicPartition
	Offset int64
}

// Kind implements Event.
func (ProcessStarted) Kind() Kind {
	return Kind{"process_started", zap.DebugLevel, "processing"}
}

// ProcessFinished follows a ProcessStarted once the last call has returned Err. After a
// panic there is a HandlerFailed in its place. Only verbose subscribers get it.
type ProcessFinished struct {
	ProcessStarted
	Calls, Records int
	Took           time.Duration
	Err            error
}

// Kind implements Event.
func (ProcessFinished) Kind() Kind {
	return Kind{"process_finished", zap.DebugLevel, "processed"}
}
