package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Call is one request, and where its reply goes.
type Call struct {
	// Ctx may carry Pins. A call whose context has ended is not written; once
	// written, it is answered whatever becomes of the context.
	Ctx     context.Context
	Request kmsg.Request
	// Ceiling, unless zero, is the highest version that suits this request.
	Ceiling int16
	// Timeout is how long the broker may stay silent once it has answered all
	// earlier calls. Zero means the socket's own. Exceeding it closes the socket.
	Timeout time.Duration
	// Fetch says how to read the reply to a Fetch request.
	Fetch FetchOptions
	// Done is called exactly once, from any goroutine, and must not block.
	Done func(Reply)

	correlation int32
}

// Reply is the outcome of a Call: an error, a Fetch, or any other Response.
type Reply struct {
	Response kmsg.Response
	Fetch    *FetchResponse
	Err      error
}

// ConnError is the failure of a socket, rather than a broker's answer.
type ConnError struct {
	Addr string
	Err  error
}

func (e *ConnError) Error() string { return fmt.Sprintf("broker %s: %v", e.Addr, e.Err) }

// Unwrap returns the cause.
func (e *ConnError) Unwrap() error { return e.Err }

// Hooks report on a socket. They must not block.
type Hooks struct {
	// Opened is called once the socket is ready for requests.
	Opened func()
	// Closed is called once, before any call is failed.
	Closed func(err error)
	// Throttled is called when the broker asks for a pause, which the socket then keeps.
	Throttled func(time.Duration)
}

// Conn is one socket to a broker. Calls are written in order and pipelined, and
// the first fault fails them all: a Conn never reconnects.
type Conn struct {
	addr  string
	cfg   *DialConfig
	hooks Hooks
	ctx   context.Context
	fail  context.CancelCauseFunc
	wake  chan struct{}

	mu       sync.Mutex
	queued   []*Call
	inFlight []*Call
	resumeAt time.Time // the end of the broker's throttling
	closed   error
}

// Open starts to dial addr and returns at once. The socket closes when ctx ends.
func Open(ctx context.Context, addr string, cfg *DialConfig, hooks Hooks) *Conn {
	c := &Conn{addr: addr, cfg: cfg, hooks: hooks, wake: make(chan struct{}, 1)}
	c.ctx, c.fail = context.WithCancelCause(ctx)
	go c.run()
	return c
}

// Send queues a call without blocking.
func (c *Conn) Send(call *Call) {
	c.mu.Lock()
	closed := c.closed
	if closed == nil {
		c.queued = append(c.queued, call)
	}
	c.mu.Unlock()
	if closed != nil {
		call.Done(Reply{Err: closed})
		return
	}
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// Close fails every unanswered call.
func (c *Conn) Close() { c.fail(net.ErrClosed) }

func (c *Conn) run() {
	if s, err := dial(c.ctx, c.addr, c.cfg); err != nil {
		c.fail(err)
	} else {
		c.hooks.Opened()
		var reader sync.WaitGroup
		reader.Go(func() { c.fail(c.readReplies(s)) })
		c.fail(c.writeCalls(s))
		reader.Wait()
	}

	err := &ConnError{Addr: c.addr, Err: context.Cause(c.ctx)}
	c.hooks.Closed(err)
	c.mu.Lock()
	c.closed = err
	c.inFlight = append(c.inFlight, c.queued...)
	unanswered := c.inFlight
	c.inFlight, c.queued = nil, nil
	c.mu.Unlock()
	for _, call := range unanswered {
		call.Done(Reply{Err: err})
	}
}

func (c *Conn) writeCalls(s *socket) error {
	for c.ctx.Err() == nil {
		call, pause := c.nextCall()
		if call != nil {
			if err := c.write(s, call); err != nil {
				return err
			}
			continue
		}
		var resume <-chan time.Time
		if pause > 0 {
			resume = time.After(pause)
		}
		select {
		case <-c.wake:
		case <-resume:
		case <-c.ctx.Done():
		}
	}
	return c.ctx.Err()
}

// nextCall takes the oldest queued call, or says how long throttling forbids that.
func (c *Conn) nextCall() (*Call, time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.queued) == 0 {
		return nil, 0
	}
	if pause := time.Until(c.resumeAt); pause > 0 {
		return nil, pause
	}
	return shift(&c.queued), 0
}

func shift(calls *[]*Call) *Call {
	first := (*calls)[0]
	(*calls)[0] = nil
	*calls = (*calls)[1:]
	return first
}

func (c *Conn) write(s *socket, call *Call) error {
	version, err := s.versions.choose(kmsg.Key(call.Request.Key()), PinsOf(call.Ctx), call.Ceiling)
	if call.Ctx.Err() != nil {
		err = context.Cause(call.Ctx)
	}
	if err != nil {
		call.Done(Reply{Err: err})
		return nil
	}
	call.Request.SetVersion(version)
	call.correlation = s.encode(call.Request)

	if produce, ok := call.Request.(*kmsg.ProduceRequest); ok && produce.Acks == 0 {
		// No reply will come.
		if err = s.flush(); err != nil {
			call.Done(Reply{Err: &ConnError{Addr: c.addr, Err: err}})
		} else {
			call.Done(Reply{})
		}
		return err
	}
	c.mu.Lock()
	c.inFlight = append(c.inFlight, call)
	if len(c.inFlight) == 1 {
		c.awaitOldest(s)
	}
	c.mu.Unlock()
	return s.flush()
}

// awaitOldest sets the read deadline for the oldest call in flight. A broker
// serves a socket's requests one at a time, so later calls' time has not begun.
func (c *Conn) awaitOldest(s *socket) {
	var deadline time.Time
	if len(c.inFlight) > 0 {
		deadline = time.Now().Add(c.timeout(c.inFlight[0]) + max(0, time.Until(c.resumeAt)))
	}
	_ = s.SetReadDeadline(deadline) // only a closed socket refuses, and its reader fails anyway
}

func (c *Conn) timeout(call *Call) time.Duration {
	if call.Timeout > 0 {
		return call.Timeout
	}
	return c.cfg.Timeout
}

func (c *Conn) readReplies(s *socket) error {
	for {
		size, correlation, err := s.readHeader()
		c.mu.Lock()
		var call *Call
		if len(c.inFlight) > 0 {
			call = c.inFlight[0]
		}
		c.mu.Unlock()
		switch {
		case call == nil && errors.Is(err, io.EOF):
			return ErrIdleClosed
		case call == nil && err != nil:
			return err
		case err != nil:
			return fmt.Errorf("no answer to %s: %w", kmsg.NameForKey(call.Request.Key()), err)
		case call == nil || call.correlation != correlation:
			return fmt.Errorf("%w: a reply to no request", ErrMalformed)
		}

		reply, err := s.readBody(call, size, c.timeout(call))
		if err != nil {
			return fmt.Errorf("reading the %s response: %w", kmsg.NameForKey(call.Request.Key()), err)
		}
		pause := reply.throttle(call.Request.GetVersion())
		c.mu.Lock()
		shift(&c.inFlight)
		if pause > 0 {
			c.resumeAt = time.Now().Add(pause)
		}
		c.awaitOldest(s)
		c.mu.Unlock()
		if pause > 0 {
			c.hooks.Throttled(pause)
		}
		call.Done(reply)
	}
}

// ErrIdleClosed reports that the broker closed a socket that nothing was
// waiting on, as it does after connections.max.idle.ms.
var ErrIdleClosed = errors.New("the broker closed an idle connection")

// throttle returns the pause that the client owes. Before KIP-219 the broker
// delayed the response itself, and nothing is owed.
func (r Reply) throttle(version int16) time.Duration {
	const firstFetchThatOwes = 8
	if r.Fetch != nil && version >= firstFetchThatOwes {
		return r.Fetch.Throttle
	}
	if t, ok := r.Response.(kmsg.ThrottleResponse); ok {
		if millis, owed := t.Throttle(); owed {
			return time.Duration(millis) * time.Millisecond
		}
	}
	return 0
}
