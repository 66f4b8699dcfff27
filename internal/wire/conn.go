package wire

import (
	"context"
	"errors"
	"fmt"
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
	// NoDial fails the call with ErrNoSocket, where a socket would have to be opened for it.
	NoDial bool
	// Fetch says how to read the reply to a Fetch request.
	Fetch FetchOptions
	// Done is called exactly once, from any goroutine, and must not block.
	Done func(Reply)

	correlation int32
}

// ErrNoSocket is the error of a NoDial call that found no socket. It was not written.
var ErrNoSocket = errors.New("the connection to the broker has closed")

// Reply is the outcome of a Call: an error, a Fetch, the answer to a VersionsQuery, or any other Response.
type Reply struct {
	Response kmsg.Response
	Fetch    *FetchResponse
	Served   *Served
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
	// Authenticated is called for each SASL session.
	Authenticated func(Session)
	// Throttled is called when the broker asks for a pause, which the socket then keeps.
	Throttled func(time.Duration)
}

// Conn is one socket to a broker. Calls are written in order and pipelined, and
// the first fault fails them all. A Conn reconnects only to renew its SASL
// session, at a moment when nothing is in flight.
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
	c.wakeWriter()
}

func (c *Conn) wakeWriter() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// Close fails every unanswered call.
func (c *Conn) Close() { c.fail(net.ErrClosed) }

// run serves the socket, which may be of the application's own making: a panic ends only the socket.
func (c *Conn) run() {
	defer c.failCalls()
	guard("the connection", func() { c.fail(c.serveAndRenew()) }, c.fail)
}

func (c *Conn) serveAndRenew() error {
	cause := c.serve(false)
	for errors.Is(cause, errStale) {
		c.mu.Lock()
		c.inFlight = nil // at most the renewal's own request
		c.mu.Unlock()
		cause = c.serve(true)
	}
	return cause
}

func (c *Conn) failCalls() {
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

// serve dials a socket and runs calls on it, and returns why it ended.
func (c *Conn) serve(renewal bool) error {
	var reader sync.WaitGroup
	defer reader.Wait() // after a panic too
	ctx, end := context.WithCancelCause(c.ctx)
	defer end(nil)
	s, session, err := dial(ctx, c.addr, c.cfg)
	if err != nil {
		return err
	}
	session.Renewed = renewal
	if c.cfg.SASL != nil {
		c.hooks.Authenticated(session)
	}
	if !renewal {
		c.hooks.Opened()
	}
	reader.Go(func() { guard("the connection", func() { end(c.readReplies(s)) }, end) })
	err = c.writeCalls(ctx, s, renewal)
	end(err)
	reader.Wait()
	if errors.Is(err, errStale) {
		return err // the broker may have hung up first, on the renewal
	}
	return context.Cause(ctx)
}

// writeCalls lets one call through after each renewal, so that even the shortest sessions make progress.
func (c *Conn) writeCalls(ctx context.Context, s *socket, renewed bool) (err error) {
	for err == nil && ctx.Err() == nil {
		// The clock is read first, so that a session that is due has nothing in flight once a call is ready.
		due := !renewed && !s.renewAt.IsZero() && !time.Now().Before(s.renewAt)
		switch ready, pause := c.mayWrite(s); {
		case ready && due:
			err, renewed = c.renew(ctx, s), true
		case ready:
			c.mu.Lock()
			call := shift(&c.queued)
			c.mu.Unlock()
			err, renewed = c.write(s, call), false
		default:
			var resume <-chan time.Time
			if pause > 0 {
				resume, renewed = time.After(pause), false
			}
			select {
			case <-c.wake:
			case <-resume:
			case <-ctx.Done():
			}
		}
	}
	return err
}

// mayWrite reports whether a call is queued and may go out, or else how long throttling forbids that.
func (c *Conn) mayWrite(s *socket) (ready bool, pause time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.queued) == 0 {
		return false, 0
	}
	pause = time.Until(c.resumeAt)
	return pause <= 0 && !c.outlasts(s), pause
}

func shift(calls *[]*Call) *Call {
	first := (*calls)[0]
	(*calls)[0] = nil
	*calls = (*calls)[1:]
	return first
}

func (c *Conn) write(s *socket, call *Call) error {
	if _, local := call.Request.(*VersionsQuery); local {
		served := s.versions.served // a copy, so that the reply does not keep the socket's buffers
		call.Done(Reply{Served: &served})
		return nil
	}
	version, err := s.versions.choose(kmsg.Key(call.Request.Key()), PinsOf(call.Ctx), needOf(call))
	if call.Ctx.Err() != nil {
		err = context.Cause(call.Ctx)
	}
	if err == nil {
		call.Request.SetVersion(version)
		call.correlation, err = s.encode(call.Request)
	}
	if err != nil {
		call.Done(Reply{Err: err})
		return nil
	}

	if produce, ok := call.Request.(*kmsg.ProduceRequest); ok && produce.Acks == 0 {
		// No reply will come.
		err = s.flush()
		if err != nil {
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
