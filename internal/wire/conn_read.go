package wire

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func (c *Conn) readReplies(s *socket) error {
	for first := true; ; first = false {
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
			if first {
				err = unanswered(atFirstCall, err)
			}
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
		if len(c.queued) > 0 {
			c.wakeWriter() // it may be holding them back for this reply
		}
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
