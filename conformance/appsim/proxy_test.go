//go:build unix

package main

import (
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/troupe-go/troupe/internal/rig"
)

// connection returns the two ends of a connection through a new link.
func connection(t *testing.T) (l *link, client, broker net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Is(t, err, nil)
	t.Cleanup(func() { listener.Close() })
	l, err = newLink(listener.Addr().String())
	rig.Is(t, err, nil)
	t.Cleanup(l.close)
	client, err = dialLink(t.Context(), l.listener.Addr().String())
	rig.Is(t, err, nil)
	t.Cleanup(func() { client.Close() })
	broker, err = listener.Accept()
	rig.Is(t, err, nil)
	t.Cleanup(func() { broker.Close() })
	return l, client, broker
}

func receive(conn net.Conn, within time.Duration) error {
	_ = conn.SetReadDeadline(time.Now().Add(within))
	_, err := conn.Read(make([]byte, 1))
	return err
}

func pass(from, to net.Conn, within time.Duration) error {
	if _, err := from.Write([]byte{1}); err != nil {
		return err
	}
	return receive(to, within)
}

func TestACutLinkClosesItsConnectionsAndRefusesNewOnes(t *testing.T) {
	l, client, _ := connection(t)
	l.impair(cutLink)
	rig.Is(t, receive(client, time.Minute), io.EOF)
	_, err := dialLink(t.Context(), l.listener.Addr().String())
	rig.Is(t, err, syscall.ECONNREFUSED)
}

func TestAStalledRequestArrivesLateEvenIfItsClientHasGone(t *testing.T) {
	l, client, broker := connection(t)
	heal := l.impair(stallLink)
	rig.Is(t, pass(client, broker, linkDelay/3), os.ErrDeadlineExceeded)
	client.Close()
	heal()
	rig.Is(t, receive(broker, time.Minute), nil)
}

func TestADelayedLinkDeliversLate(t *testing.T) {
	l, client, broker := connection(t)
	l.impair(delayLink)
	began := time.Now()
	rig.Is(t, pass(client, broker, time.Minute), nil)
	rig.Equal(t, "it was delayed", time.Since(began) >= linkDelay, true)
}

func TestAMuteLinkPassesRequestsAndLosesReplies(t *testing.T) {
	l, client, broker := connection(t)
	heal := l.impair(muteLink)
	rig.Is(t, pass(client, broker, time.Minute), nil)
	rig.Is(t, pass(broker, client, linkDelay/3), os.ErrDeadlineExceeded)
	heal()
	if err := receive(client, time.Minute); err == nil || os.IsTimeout(err) {
		t.Fatalf("got %v from a connection that has lost bytes, and not its end", err)
	}
}
