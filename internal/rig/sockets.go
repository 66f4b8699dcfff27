package rig

import (
	"context"
	"net"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/troupe-go/troupe/telemetry"
)

// Sockets is a dialer whose connections a test can break.
type Sockets struct {
	Log[*Socket]
	// Through opens the connections.
	Through func(ctx context.Context, network, addr string) (net.Conn, error)
}

// Socket is one connection of Sockets.
type Socket struct {
	net.Conn
	// Silent drops whatever arrives, as a dead link does.
	Silent atomic.Bool
	// Closed says that the client has closed it.
	Closed atomic.Bool
}

// Dial is for Config.Dialer.
func (s *Sockets) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := s.Through(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	socket := &Socket{Conn: conn}
	s.Add(socket)
	return socket, nil
}

// Cut breaks every connection made so far.
func (s *Sockets) Cut() {
	for _, socket := range s.All() {
		_ = socket.Conn.Close()
	}
}

func (s *Socket) Read(p []byte) (int, error) {
	for {
		if n, err := s.Conn.Read(p); err != nil || !s.Silent.Load() {
			return n, err
		}
	}
}

// Close closes the connection, and notes that.
func (s *Socket) Close() error {
	s.Closed.Store(true)
	return s.Conn.Close()
}

// AwaitFailure waits for a failed connection whose error has the phrase.
func (m *Member) AwaitFailure(phrase string) (found telemetry.ConnectionFailed) {
	m.t.Helper()
	m.Events.Wait(m.t, "a failed connection that says "+phrase, func(events []telemetry.Event) bool {
		return slices.ContainsFunc(events, func(e telemetry.Event) (ok bool) {
			found, ok = e.(telemetry.ConnectionFailed)
			return ok && strings.Contains(found.Err.Error(), phrase)
		})
	})
	return found
}
