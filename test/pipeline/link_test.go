package pipeline_test

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/rig"
)

var errLinkDown = errors.New("the link is down")

// outageStart is the request at which an outage begins: before the broker has it, or before its reply arrives.
type outageStart struct {
	api     kmsg.Key
	applied bool
}

// link is one consumer's network, which fails at a chosen request and stays down until it is restored.
type link struct {
	sockets rig.Sockets
	start   atomic.Pointer[outageStart]
	down    atomic.Bool
	outages rig.Log[struct{}]
}

func (l *link) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if l.down.Load() {
		return nil, errLinkDown
	}
	conn, err := l.sockets.Dial(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return &linkConn{Conn: conn, link: l}, nil
}

func (l *link) fail() error {
	l.down.Store(true)
	l.sockets.Cut()
	l.outages.Add(struct{}{})
	return errLinkDown
}

func (l *link) restore() { l.down.Store(false) }

type linkConn struct {
	net.Conn
	link      *link
	unsent    []byte // the start of a frame
	failReply atomic.Bool
}

func (c *linkConn) Write(p []byte) (int, error) {
	c.unsent = append(c.unsent, p...)
	for len(c.unsent) >= 6 {
		size := 4 + int(binary.BigEndian.Uint32(c.unsent))
		if size > len(c.unsent) {
			break
		}
		api, start := kmsg.Key(binary.BigEndian.Uint16(c.unsent[4:])), c.link.start.Load()
		if start != nil && start.api == api && c.link.start.CompareAndSwap(start, nil) {
			if !start.applied {
				return 0, c.link.fail()
			}
			c.failReply.Store(true)
		}
		if _, err := c.Conn.Write(c.unsent[:size]); err != nil {
			return 0, err
		}
		c.unsent = c.unsent[size:]
	}
	return len(p), nil
}

func (c *linkConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 && c.failReply.Swap(false) {
		return 0, c.link.fail()
	}
	return n, err
}
