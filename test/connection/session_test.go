package connection_test

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/wire"
)

// strictBroker keeps Kafka's rules for sessions. It serves one request at a
// time, and hangs up on one that it reads after the session has expired. It
// refuses to renew under another name, or twice in a second. A JoinGroup takes
// as long as its rebalance timeout.
type strictBroker struct {
	lifetime time.Duration
	joins    rig.Log[int64] // by the number in their group's name
	sockets  atomic.Int32
}

func (b *strictBroker) serve(conn net.Conn) {
	defer conn.Close()
	b.sockets.Add(1)
	var expires, renewed time.Time
	var user string
	for {
		var size uint32
		if binary.Read(conn, binary.BigEndian, &size) != nil {
			return
		}
		frame := make([]byte, size)
		if _, err := io.ReadFull(conn, frame); err != nil {
			return
		}
		req := kmsg.RequestForKey(int16(binary.BigEndian.Uint16(frame)))
		req.SetVersion(int16(binary.BigEndian.Uint16(frame[2:])))
		_ = req.ReadFrom(frame[10:]) // past a header with no client id; ApiVersions' body is not needed
		resp := req.ResponseKind()
		switch resp := resp.(type) {
		case *kmsg.ApiVersionsResponse:
			for key, most := range map[kmsg.Key]int16{kmsg.Produce: 3, kmsg.Fetch: 4, kmsg.OffsetFetch: 2, kmsg.Metadata: 4, kmsg.JoinGroup: 1, kmsg.SASLHandshake: 1, kmsg.SASLAuthenticate: 1} {
				resp.ApiKeys = append(resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: most})
			}
		case *kmsg.SASLHandshakeResponse:
			if time.Since(renewed) < time.Second {
				resp.ErrorCode = 34 // ILLEGAL_SASL_STATE
			} else if user != "" {
				renewed = time.Now()
			}
		case *kmsg.SASLAuthenticateResponse:
			name := string(req.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes)
			if user != "" && user != name {
				return
			}
			user, expires, resp.SessionLifetimeMillis = name, time.Now().Add(b.lifetime), b.lifetime.Milliseconds()
		case *kmsg.JoinGroupResponse:
			if time.Now().After(expires) {
				return
			}
			join := req.(*kmsg.JoinGroupRequest)
			n, _ := strconv.ParseInt(join.Group, 10, 64)
			b.joins.Add(n)
			time.Sleep(time.Duration(join.RebalanceTimeoutMillis) * time.Millisecond)
		}
		body := resp.AppendTo(slices.Clone(frame[4:8]))
		_, _ = conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	}
}

func (b *strictBroker) open(t *testing.T, start func(context.Context, string) (wire.Conversation, error)) *wire.Conn {
	const addr = "localhost:9092"
	network := new(kfake.VirtualNetwork)
	listener, err := network.Listen("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go b.serve(buffered(conn))
		}
	}()
	cfg := &wire.DialConfig{Dial: network.DialContext, Timeout: 30 * time.Second, SASL: &wire.Mechanism{Name: "TEST", Start: start}}
	return wire.Open(t.Context(), addr, cfg, wire.Hooks{Opened: func() {}, Closed: func(error) {}, Authenticated: func(wire.Session) {}})
}

// buffered takes in what the client writes while the broker is busy, as a kernel does.
func buffered(conn net.Conn) net.Conn {
	arrived := make(chan byte, 1<<16)
	go func() {
		defer close(arrived)
		for b := make([]byte, 1); ; arrived <- b[0] {
			if _, err := io.ReadFull(conn, b); err != nil {
				return
			}
		}
	}()
	return bufferedConn{conn, arrived}
}

type bufferedConn struct {
	net.Conn
	arrived chan byte
}

func (c bufferedConn) Read(p []byte) (n int, err error) {
	var open bool
	if p[0], open = <-c.arrived; !open {
		return 0, io.EOF
	}
	return 1, nil
}

// join sends n calls at once, each of which parks at the broker, and returns their errors.
func join(t *testing.T, conn *wire.Conn, n int, parks time.Duration) error {
	replies := make(chan error, n)
	for i := range n {
		req := kmsg.NewPtrJoinGroupRequest()
		req.Group, req.RebalanceTimeoutMillis = strconv.Itoa(i), int32(parks.Milliseconds())
		conn.Send(&wire.Call{Ctx: t.Context(), Request: req, Timeout: parks + time.Second, Done: func(r wire.Reply) { replies <- r.Err }})
	}
	var errs []error
	for range n {
		errs = append(errs, <-replies)
	}
	return errors.Join(errs...)
}

func TestNoCallIsLostOrReorderedAsSessionsExpire(t *testing.T) {
	for name, c := range map[string]struct {
		lifetime, parks  time.Duration
		rotates, redials bool
	}{
		"pipelined calls":              {lifetime: 10 * time.Second, parks: time.Second},
		"calls that outlast a session": {lifetime: 10 * time.Second, parks: time.Minute},
		"a new principal each time":    {lifetime: 10 * time.Second, parks: time.Second, rotates: true, redials: true},
		"sessions under a second":      {lifetime: 100 * time.Millisecond, parks: 200 * time.Millisecond, redials: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				broker := &strictBroker{lifetime: c.lifetime}
				var starts atomic.Int64
				conn := broker.open(t, func(context.Context, string) (wire.Conversation, error) {
					if n := starts.Add(1); c.rotates {
						return wire.Conversation{First: strconv.AppendInt(nil, n, 10)}, nil
					}
					return wire.Conversation{First: []byte("alice")}, nil
				})
				if err := join(t, conn, 50, c.parks); err != nil || !slices.Equal(broker.joins.All(), rig.Range(0, 50)) {
					t.Fatalf("the broker got %v: %v", broker.joins.All(), err)
				}
				time.Sleep(time.Hour)
				if err := join(t, conn, 1, 0); err != nil {
					t.Fatalf("after an idle hour: %v", err)
				}
				if sockets := broker.sockets.Load(); starts.Load() < 5 || sockets > 1 != c.redials {
					t.Fatalf("%d authentications on %d sockets", starts.Load(), sockets)
				}
			})
		})
	}
}

func TestAProviderThatHangsOrPanicsFailsOnlyItsAttempt(t *testing.T) {
	for says, misbehave := range map[string]func(*testing.T){
		"deadline exceeded": func(t *testing.T) { <-t.Context().Done() },
		"provider panicked": func(*testing.T) { panic("boom") },
	} {
		t.Run(says, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				conn := new(strictBroker).open(t, func(context.Context, string) (wire.Conversation, error) {
					misbehave(t)
					return wire.Conversation{}, nil
				})
				_ = rig.ErrorAs[*wire.ConnError](t, join(t, conn, 1, 0), "getting credentials", says)
			})
		})
	}
}
