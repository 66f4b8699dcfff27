package actors

import (
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// wake tells an actor to look for work: in its shared queue, or after a timer.
type wake struct{}

// To a connection, from its sockets.
type (
	socketOpened struct{ lane *Lane }
	socketClosed struct {
		lane *Lane
		err  error
	}
)

// refreshed carries the outcome of a metadata request.
type refreshed struct {
	view *View
	err  error
}

// To the router.
type (
	// route asks for a broker to be found for a feed. With an err, the last one
	// failed, and metadata is refreshed first.
	route struct {
		feed *Feed
		err  error
	}
	// verify starts the truncation checks that have gathered.
	verify struct{}
	// verified carries the outcome of one leader's truncation checks.
	verified struct {
		checks []epochCheck
		ends   map[kafka.TopicPartition]OffsetResult
	}
)

// To a fetcher.
type (
	// adopt hands it a feed, and with it the feed's position.
	adopt struct{ feed *Feed }
	// changed says that a feed has regained credit, or has closed.
	changed struct{ feed *Feed }
	// idleTooLong says that it has had no feed for fetcherIdleTime.
	idleTooLong struct{}
	// fetched is the reply to one of its requests.
	fetched struct {
		request *fetchRequest
		reply   wire.Reply
	}
	// reserved brings memory that it waited for: for its next request, or for
	// one feed's oversized batch.
	reserved struct {
		lease Lease
		feed  *Feed
	}
)

// Delivery is what a Feed hands to its reader: a chunk, or the error that ends the feed.
type Delivery struct {
	Feed  *Feed
	Chunk wire.Chunk
	// From is the first offset to take from the chunk.
	From int64
	Err  error

	lease Lease
}
