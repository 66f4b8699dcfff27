package coordinator

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/coordinator/assignor"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// input is something that a protocol is told. Each is also a message to the manager.
type input interface{ isInput() }

type (
	// tick is the time that an alarm named.
	tick struct{}
	// subscribed brings the subscription, and fresh metadata for it.
	subscribed struct {
		Subscription
		topics []string // sorted
		// joined are a keyed actor's other topics, of which the group knows nothing.
		joined []string
		queues []envelope.Queue
		view   *actors.View
	}
	// answered is the outcome of a send.
	answered struct {
		send
		response kmsg.Response // nil if none came
		err      error
	}
	// planned is the outcome of a plan.
	planned struct {
		partitions  map[string]int32
		view        *actors.View
		assignments []kmsg.SyncGroupRequestGroupAssignment
		err         error
	}
	// released says that a revoke is over.
	released struct{}
	// stale is a commit that the coordinator refused for its generation or member id.
	stale committer.RejoinRequired
	// stop asks for everything to be given up, and the group to be left.
	stop struct{}
)

func (tick) isInput()       {}
func (subscribed) isInput() {}
func (answered) isInput()   {}
func (planned) isInput()    {}
func (released) isInput()   {}
func (stale) isInput()      {}
func (stop) isInput()       {}

// action is something that a protocol wants done.
type action interface{ isAction() }

type (
	// send asks the coordinator.
	send struct {
		request kmsg.Request
		timeout time.Duration
		round   int
		at      time.Time
		// afterTransaction lets an open transaction end first.
		afterTransaction bool
	}
	// plan has the leader work out everyone's assignment.
	plan struct {
		assignor assignor.Assignor
		joined   *kmsg.JoinGroupResponse
	}
	// watch names the other members' topics, whose metadata a leader polls too.
	watch struct{ topics []string }
	// refresh polls now.
	refresh struct{}
	assign  struct{ partitions []kafka.TopicPartition }
	// revoke drains and commits partitions, and is answered by released.
	revoke struct{ partitions []kafka.TopicPartition }
	// lose fences every partition, those being revoked too.
	lose struct{ cause error }
	// resume lets commits go out, and suspend holds them back.
	resume  struct{ committer.Identity }
	suspend struct{}
	report  struct{ telemetry.Event }
	// fail stops the consumer.
	fail struct{ err error }
	// left says that a stop is complete.
	left struct{}
)

func (send) isAction()    {}
func (plan) isAction()    {}
func (watch) isAction()   {}
func (refresh) isAction() {}
func (assign) isAction()  {}
func (revoke) isAction()  {}
func (lose) isAction()    {}
func (resume) isAction()  {}
func (suspend) isAction() {}
func (report) isAction()  {}
func (fail) isAction()    {}
func (left) isAction()    {}

// The manager's other messages.
type (
	// wake says that the Member was told to stop, or to change its subscription.
	wake struct{}
	// poll is the time to refresh metadata, and polled the outcome.
	poll   struct{}
	polled struct {
		found   subscribed
		version int // of the subscription
		err     error
	}
	// resolved brings the starts of some newly assigned partitions.
	resolved struct {
		assignment *assignment
		starts     []start
		// admitted is set once a keyed actor's state is known to match them.
		admitted bool
	}
	// reload says that the committer no longer knows what the group has committed.
	reload struct{ cause error }
	// handedOver says that a revoke has drained and committed what it could.
	handedOver struct {
		ownerships []*ownership
		err        error
	}
	// removed says that a worker has left the tree.
	removed struct{ partition kafka.TopicPartition }
	// finished says that nothing of a stop remains to wait for.
	finished struct{}
)
