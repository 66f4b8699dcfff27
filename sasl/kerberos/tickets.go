package kerberos

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

// reuseFor lets the sockets that open to a broker at about the same time share
// one visit to the KDC. It is well within the clock skew that a broker allows a ticket.
const reuseFor = time.Minute

type ticket struct {
	messages.Ticket
	key   types.EncryptionKey
	owner *credentials.Credentials
}

// ticketCache keeps each host's ticket, and lets one caller at a time ask for it. Its lock is never held meanwhile.
type ticketCache struct {
	mu     sync.Mutex
	byHost map[string]*ticketRequest
}

type ticketRequest struct {
	began time.Time
	// done is closed once the request has ended. ticket is then nil if it failed.
	done   chan struct{}
	ticket *ticket
}

// get returns the host's recent ticket, or else calls ask. While another caller is asking, it waits for as long as ctx allows.
func (c *ticketCache) get(ctx context.Context, host string, ask func(host string) (ticket, error)) (ticket, error) {
	for ctx.Err() == nil {
		request, own := c.request(host)
		if own {
			return request.fill(host, ask)
		}
		select {
		case <-request.done:
			if request.ticket != nil {
				return *request.ticket, nil
			}
		case <-ctx.Done():
		}
	}
	return ticket{}, ctx.Err()
}

// request returns the host's recent request. If there is none it makes one, which the caller must fill.
func (c *ticketCache) request(host string) (_ *ticketRequest, own bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.byHost, func(_ string, r *ticketRequest) bool { return r.useless() })
	if known := c.byHost[host]; known != nil {
		return known, false
	}
	if c.byHost == nil {
		c.byHost = map[string]*ticketRequest{}
	}
	c.byHost[host] = &ticketRequest{began: time.Now(), done: make(chan struct{})}
	return c.byHost[host], true
}

func (r *ticketRequest) fill(host string, ask func(string) (ticket, error)) (ticket, error) {
	defer close(r.done) // after a panic too
	t, err := ask(host)
	if err == nil {
		r.ticket = &t
	}
	return t, err
}

// useless reports whether the request has failed, or is too old.
func (r *ticketRequest) useless() bool {
	select {
	case <-r.done:
		if r.ticket == nil {
			return true
		}
	default:
	}
	return time.Since(r.began) > reuseFor
}
