package actors

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
)

// RetryBackoff paces requests that are sent again.
var RetryBackoff = supervisor.Backoff{Min: 20 * time.Millisecond, Max: time.Second}

// Destination finds the right broker for a call, sends it there, and waits.
type Destination func(ctx context.Context, call wire.Call) wire.Reply

// Ask sends req once. If the response as a whole has an error code, both the
// response and that error are returned.
func Ask[R kmsg.Response](ctx context.Context, to Destination, req kmsg.Request) (R, error) {
	reply := to(ctx, wire.Call{Request: req})
	resp, _ := reply.Response.(R)
	return resp, reply.Err
}

// Versions returns what a destination's broker serves. It sends no request, as each socket asks that when it opens.
func Versions(ctx context.Context, to Destination) (wire.Served, error) {
	reply := to(ctx, wire.Call{Request: new(wire.VersionsQuery)})
	if reply.Err != nil {
		return wire.Served{}, reply.Err
	}
	return *reply.Served, nil
}

// Retry calls try, with backoff, until it succeeds, fails in a way that is not
// Retriable, or ctx ends. The error then names the last failure too.
func Retry(ctx context.Context, try func() error) error {
	var last error
	for attempt := 1; ; attempt++ {
		err := try()
		if err == nil || ctx.Err() == nil && !Retriable(err) {
			return err
		}
		if ctx.Err() == nil {
			last = err
		}
		if cause := RetryBackoff.Wait(ctx, attempt); cause != nil && last != nil {
			return fmt.Errorf("%w (the last attempt failed with: %w)", cause, last)
		} else if cause != nil {
			return cause
		}
	}
}

// Persistent reports whether the failure with this count in a row deserves a
// warning. A change of leader or coordinator takes a few tries; past those, it
// is true ever less often.
func Persistent(failures int) bool { return failures >= 8 && failures&(failures-1) == 0 }

// Retriable reports whether the request that failed with err may succeed later
// with nothing changed on the client's side.
func Retriable(err error) bool {
	var code kafka.Code
	switch {
	case errors.As(err, new(*wire.VersionError)), errors.As(err, new(final)), errors.Is(err, ErrClosed), errors.Is(err, wire.ErrNameTooLong):
		return false
	case errors.As(err, new(*wire.ConnError)):
		return true
	case errors.As(err, &code):
		return code.Retriable() || code == kafka.UnknownServerError
	}
	return true
}

// Final marks an error as not Retriable.
func Final(err error) error { return final{err} }

type final struct{ error }

func (f final) Unwrap() error { return f.error }

// At is the broker at addr, on a lane. A nil lane is the shared one. The call's Done,
// if it has one, is called when the socket is finished with it, even if ctx has ended by then.
func (c *Cluster) At(addr string, lane *Lane) Destination {
	return func(ctx context.Context, call wire.Call) wire.Reply {
		replies := make(chan wire.Reply, 1)
		done := call.Done
		call.Ctx, call.Done = ctx, func(r wire.Reply) {
			if done != nil {
				done(r)
			}
			replies <- r
		}
		c.Send(addr, lane, &call)
		select {
		case reply := <-replies:
			reply.Err = reply.Failure()
			return reply
		case <-ctx.Done():
			return wire.Reply{Err: context.Cause(ctx)}
		}
	}
}

// hedgeAfter is how long Any waits for one broker before it also asks the next.
const hedgeAfter = 2 * time.Second

// Any is whichever broker answers first, for requests that only read. A silent
// broker thus costs hedgeAfter, and not the whole request timeout.
func (c *Cluster) Any() Destination {
	return func(ctx context.Context, call wire.Call) wire.Reply {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		addrs := c.candidates()
		replies := make(chan wire.Reply, len(addrs))
		var failure error
		for asked, answered := 0, 0; answered < len(addrs); {
			var hedge <-chan time.Time
			if asked < len(addrs) {
				to, own := c.At(addrs[asked], nil), call
				own.Request = shallowCopy(call.Request) // each socket sets its own version
				go supervisor.Guard(func() { replies <- c.diagnose(ctx, to(ctx, own)) }, func(err error) { replies <- wire.Reply{Err: err} })
				asked++
				hedge = time.After(hedgeAfter)
			}
			select {
			case <-hedge:
			case reply := <-replies:
				if reply.Response != nil || reply.Served != nil || ctx.Err() != nil {
					return reply
				}
				answered++
				if failure == nil || Retriable(failure) {
					failure = reply.Err
				}
			}
		}
		return wire.Reply{Err: failure}
	}
}

// diagnose makes a wrong setup final. Once a broker has answered, the same error is
// more likely a passing fault, such as a rotation of credentials, than a wrong config.
func (c *Cluster) diagnose(ctx context.Context, reply wire.Reply) wire.Reply {
	if reply.Err != nil && len(c.View().Brokers) == 0 {
		reply.Err = wire.Diagnose(ctx, c.cfg.Dial, reply.Err)
		if errors.As(reply.Err, new(*wire.SetupError)) {
			reply.Err = Final(reply.Err)
		}
	}
	return reply
}

func shallowCopy(req kmsg.Request) kmsg.Request {
	original := reflect.ValueOf(req).Elem()
	clone := reflect.New(original.Type())
	clone.Elem().Set(original)
	return clone.Interface().(kmsg.Request)
}

// Coordinator finds and remembers the broker that coordinates a group or a transactional id.
type Coordinator struct {
	cluster *Cluster
	key     string
	kind    int8
	addr    atomic.Pointer[string]
}

// GroupCoordinator returns the coordinator of a group.
func (c *Cluster) GroupCoordinator(group string) *Coordinator {
	return &Coordinator{cluster: c, key: group}
}

// TransactionCoordinator returns the coordinator of a transactional id.
func (c *Cluster) TransactionCoordinator(id string) *Coordinator {
	return &Coordinator{cluster: c, key: id, kind: 1}
}

// On is At for the coordinator.
func (k *Coordinator) On(lane *Lane) Destination {
	return func(ctx context.Context, call wire.Call) wire.Reply {
		addr, err := k.find(ctx)
		if err != nil {
			if call.Done != nil {
				call.Done(wire.Reply{Err: err})
			}
			return wire.Reply{Err: err}
		}
		reply := k.cluster.At(addr, lane)(ctx, call)
		k.Observe(reply.Err)
		return reply
	}
}

// Observe forgets the coordinator if err suggests that it has moved. On does
// this itself, except for errors inside a response's partitions.
func (k *Coordinator) Observe(err error) {
	if errors.Is(err, kafka.NotCoordinator) || errors.Is(err, kafka.CoordinatorNotAvailable) ||
		errors.Is(err, kafka.RequestTimedOut) || errors.As(err, new(*wire.ConnError)) {
		k.addr.Store(nil)
	}
}

func (k *Coordinator) find(ctx context.Context) (string, error) {
	if addr := k.addr.Load(); addr != nil {
		return *addr, nil
	}
	req := kmsg.NewPtrFindCoordinatorRequest()
	req.CoordinatorKey, req.CoordinatorType = k.key, k.kind
	resp, err := Ask[*kmsg.FindCoordinatorResponse](ctx, k.cluster.Any(), req)
	if err != nil {
		return "", fmt.Errorf("finding the coordinator of %q: %w", k.key, err)
	}
	addr := joinAddr(resp.Host, resp.Port)
	k.addr.Store(&addr)
	return addr, nil
}
