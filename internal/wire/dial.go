package wire

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/kafka"
)

// DialConfig says how to open a socket to a broker.
type DialConfig struct {
	Dial     func(ctx context.Context, network, addr string) (net.Conn, error)
	ClientID string
	Pins     Pins
	// Timeout bounds the dial, each write, and the wait for a reply.
	Timeout time.Duration
	// TLS, unless nil, is called for each socket, which may then change what it returned.
	TLS  func() (*tls.Config, error)
	SASL *Mechanism
}

// dial returns a socket that is ready for requests. It closes when ctx ends.
func dial(ctx context.Context, addr string, cfg *DialConfig) (s *socket, session Session, err error) {
	host, _, _ := net.SplitHostPort(addr) // a bad address fails the dial
	conn, err := connect(ctx, addr, host, cfg)
	if err != nil {
		return nil, session, err
	}
	s = newSocket(conn, host, cfg)
	served, err := s.askVersions(cfg.Pins)
	if err != nil {
		return nil, session, err
	}
	s.versions, err = newVersions(addr, served, cfg.Pins)
	if err != nil {
		return nil, session, err
	}
	if cfg.SASL != nil {
		session, err = s.authenticate(ctx, cfg.SASL, s.exchange)
		if err != nil {
			return nil, session, err
		}
	}
	return s, session, s.SetReadDeadline(time.Time{})
}

func connect(ctx context.Context, addr, host string, cfg *DialConfig) (_ net.Conn, err error) {
	var security *tls.Config
	if cfg.TLS != nil {
		security, err = cfg.TLS()
		if err != nil {
			return nil, err
		}
		security.ServerName = cmp.Or(security.ServerName, host)
	}
	dialing, cancel := context.WithTimeout(ctx, cfg.Timeout)
	defer cancel()
	conn, err := contain(dialing, "the dial", func() (net.Conn, error) { return cfg.Dial(dialing, "tcp", addr) }, hangUp)
	if err != nil {
		return nil, err
	}
	if conn == nil {
		return nil, errors.New("the dialer returned neither a connection nor an error")
	}
	// Closing the TLS layer instead could block, on a peer that has stopped reading.
	context.AfterFunc(ctx, func() {
		// The kernel would go on retransmitting a request that has timed out, and
		// could deliver it after its retry: an old commit after a newer one.
		if tcp, ok := conn.(*net.TCPConn); ok && tcp != nil && errors.Is(context.Cause(ctx), os.ErrDeadlineExceeded) {
			_ = tcp.SetLinger(0)
		}
		hangUp(conn)
	})
	if security == nil {
		return conn, nil
	}
	secured := tls.Client(newTLSTransport(conn), security)
	if err := secured.HandshakeContext(dialing); err != nil {
		return nil, fmt.Errorf("TLS handshake: %w", unanswered(atTLS, explainTLS(err)))
	}
	return secured, nil
}

// hangUp closes what a dialer returned, which may be anything.
func hangUp(conn net.Conn) { guard("closing", func() { _ = conn.Close() }, func(error) {}) }

// newVersionsRequest returns an ApiVersions request that names this client, as brokers require.
func newVersionsRequest() *kmsg.ApiVersionsRequest {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "troupe", "0"
	return req
}

func (s *socket) askVersions(pins Pins) (*kmsg.ApiVersionsResponse, error) {
	req := newVersionsRequest()
	req.Version = implemented[kmsg.ApiVersions].Max
	if pin, ok := pins[kmsg.ApiVersions]; ok {
		req.Version = pin
	}
	for {
		resp, err := s.exchange(req)
		if errors.As(err, new(*SetupError)) {
			return nil, err
		} else if err != nil {
			return nil, fmt.Errorf("connected, but got no answer to the first request: %w", unanswered(atVersions, err))
		}
		served := resp.(*kmsg.ApiVersionsResponse)
		if kafka.Code(served.ErrorCode) != kafka.UnsupportedVersion || req.Version == 0 {
			return served, ErrorFor(served.ErrorCode)
		}
		req.Version = 0 // which every broker serves
	}
}

// exchange sends a request and reads its response, while nothing else uses the socket.
func (s *socket) exchange(req kmsg.Request) (kmsg.Response, error) {
	sent, err := s.encode(req)
	if err != nil {
		return nil, err
	}
	// The write's error comes second: a peer that hung up may have said why.
	writeErr := s.flush()
	if err := s.SetReadDeadline(time.Now().Add(s.timeout)); err != nil {
		return nil, err
	}
	// Under TLS 1.3, this first read is where a client certificate turns out to be refused.
	head, err := s.in.Peek(4)
	err = cmp.Or(recognise(head), explainTLS(err))
	if err != nil {
		return nil, err
	}
	size, correlation, err := s.readHeader()
	if errors.Is(err, ErrMalformed) || err == nil && correlation != sent {
		return nil, errNotKafka
	}
	err = cmp.Or(err, writeErr)
	if err != nil {
		return nil, err
	}
	reply, err := s.readBody(&Call{Request: req}, size, s.timeout)
	return reply.Response, err
}
