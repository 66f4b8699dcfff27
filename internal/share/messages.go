package share

import (
	"time"

	"github.com/troupe-go/troupe/internal/actors"
)

// wake tells a session or the router to look for work.
type wake struct{}

// refreshed brings the router metadata for some partitions.
type refreshed struct {
	partitions []*Partition
	view       *actors.View
	err        error
}

// answer is the reply to a session's request, with its records decoded.
type answer struct {
	// err is that of the request as a whole.
	err        error
	at         time.Time
	lock       time.Duration
	partitions map[key]*partitionAnswer
}

type partitionAnswer struct {
	fetchErr, ackErr error
	deliveries       []*delivery
}
