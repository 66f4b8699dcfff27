package wire

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// errStale ends a socket whose session could not be renewed in place. A broker
// refuses that under another principal, or twice in a second; a new socket may
// still succeed, and the queued calls wait for it.
var errStale = errors.New("the session could not be renewed")

// outlasts reports whether a call written now might be read only after the
// session is due. A broker reads it once those in flight are answered, and
// hangs up if the session has expired by then. c.mu is held.
func (c *Conn) outlasts(s *socket) bool {
	if s.renewAt.IsZero() {
		return false
	}
	left := time.Until(s.renewAt)
	return slices.ContainsFunc(c.inFlight, func(call *Call) bool {
		left -= call.Timeout // set on the calls that may wait at the broker
		return left <= 0
	})
}

// renew authenticates again on a socket that has nothing in flight (KIP-368).
func (c *Conn) renew(ctx context.Context, s *socket) error {
	session, err := s.authenticate(ctx, c.cfg.SASL, func(req kmsg.Request) (kmsg.Response, error) {
		replies := make(chan Reply, 1)
		if err := c.write(s, &Call{Ctx: context.Background(), Request: req, Done: func(r Reply) { replies <- r }}); err != nil {
			return nil, err
		}
		select {
		case reply := <-replies:
			return reply.Response, reply.Err
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	})
	if err != nil {
		return errStale
	}
	session.Renewed = true
	c.hooks.Authenticated(session)
	return nil
}
