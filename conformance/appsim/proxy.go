//go:build unix

package main

import (
	"context"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// linkDelay is what delayLink adds to each read, in both directions.
const linkDelay = 300 * time.Millisecond

// link is a proxy on loopback between one client and one broker. Faults on it may overlap.
type link struct {
	listener net.Listener
	broker   string
	running  sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond
	faults  map[faultKind]int
	// era ends to close all the connections that are open at the time.
	era    context.Context
	endEra context.CancelFunc
}

func newLink(broker string) (*link, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := &link{listener: listener, broker: broker, faults: map[faultKind]int{}}
	l.changed = sync.NewCond(&l.mu)
	l.era, l.endEra = context.WithCancel(context.Background())
	l.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			l.running.Go(func() { l.serve(client) })
		}
	})
	return l, nil
}

// dialLink waits for the link to say that it has reached its broker. A cut link or a dead broker thus refuses the
// connection, as it would with no proxy. One that opened and then closed would pass for a wrong TLS setting.
func dialLink(ctx context.Context, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		_ = conn.Close()
		return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: conn.RemoteAddr(), Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
	}
	return conn, nil
}

// impair begins a fault, and returns what ends it.
func (l *link) impair(kind faultKind) (heal func()) {
	l.count(kind, 1, kind == cutLink)
	return func() { l.count(kind, -1, kind == muteLink) }
}

func (l *link) count(kind faultKind, change int, sever bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.faults[kind] += change
	if sever {
		l.endEra()
		l.era, l.endEra = context.WithCancel(context.Background())
	}
	l.changed.Broadcast()
}

func (l *link) close() {
	_ = l.listener.Close()
	l.impair(cutLink)
	l.running.Wait()
}

func (l *link) serve(client net.Conn) {
	defer client.Close()
	l.mu.Lock()
	era, cut := l.era, l.faults[cutLink] > 0
	l.mu.Unlock()
	if cut {
		return
	}
	broker, err := new(net.Dialer).DialContext(era, "tcp", l.broker)
	if err != nil {
		return
	}
	_, _ = client.Write([]byte{0}) // for dialLink; the pumps find out if it failed
	defer context.AfterFunc(era, func() { _, _ = client.Close(), broker.Close() })()
	// A stalled request reaches the broker even if its client has hung up since, as it can on a real network.
	var requests sync.WaitGroup
	requests.Go(func() { l.pump(era, broker, client, false) })
	l.pump(era, client, broker, true)
	requests.Wait()
}

func (l *link) pump(era context.Context, to, from net.Conn, replies bool) {
	defer to.Close()
	buffer := make([]byte, 128<<10)
	for {
		n, err := from.Read(buffer)
		l.mu.Lock()
		for l.faults[stallLink] > 0 && era.Err() == nil {
			l.changed.Wait()
		}
		dropped, delayed := replies && l.faults[muteLink] > 0, l.faults[delayLink] > 0
		l.mu.Unlock()
		if err != nil || era.Err() != nil || delayed && !pause(era, linkDelay) {
			return
		}
		if !dropped {
			if _, err := to.Write(buffer[:n]); err != nil {
				return
			}
		}
	}
}
