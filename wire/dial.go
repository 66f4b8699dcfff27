package wire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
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
}

// SetupError reports that the other end answered, but not as the config
// expects: it is not Kafka, or it wants another kind of security.
type SetupError struct {
	Problem string
	// Fix names the setting to change.
	Fix string
}

func (e *SetupError) Error() string { return e.Problem + "; " + e.Fix }

// dial returns a socket that is ready for requests. It closes when ctx ends.
func dial(ctx context.Context, addr string, cfg *DialConfig) (*socket, error) {
	dialing, cancel := context.WithTimeout(ctx, cfg.Timeout)
	defer cancel()
	conn, err := cfg.Dial(dialing, "tcp", addr)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	s := newSocket(conn, cfg)
	served, err := s.askVersions(cfg.Pins)
	if err != nil {
		return nil, err
	}
	if s.versions, err = newVersions(addr, served, cfg.Pins); err != nil {
		return nil, err
	}
	return s, s.SetReadDeadline(time.Time{})
}

func (s *socket) askVersions(pins Pins) (*kmsg.ApiVersionsResponse, error) {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "troupe", "0"
	req.Version = implemented[kmsg.ApiVersions].Max
	if pin, ok := pins[kmsg.ApiVersions]; ok {
		req.Version = pin
	}
	for {
		resp, err := s.exchange(req)
		if setup := (*SetupError)(nil); err != nil && !errors.As(err, &setup) {
			return nil, fmt.Errorf("connected, but got no answer to the first request (if the port expects TLS, set tls): %w", err)
		} else if err != nil {
			return nil, err
		}
		served := resp.(*kmsg.ApiVersionsResponse)
		if kafka.Code(served.ErrorCode) != kafka.UnsupportedVersion || req.Version == 0 {
			return served, kafka.ErrorFor(served.ErrorCode)
		}
		req.Version = 0 // which every broker serves
	}
}

// exchange sends a request and reads its response, while nothing else uses the socket.
func (s *socket) exchange(req kmsg.Request) (kmsg.Response, error) {
	sent := s.encode(req)
	// The write's error comes second: a peer that hung up may have said why.
	writeErr := s.flush()
	if err := s.SetReadDeadline(time.Now().Add(s.timeout)); err != nil {
		return nil, err
	}
	if err := s.recognise(); err != nil {
		return nil, err
	}
	size, correlation, err := s.readHeader()
	if errors.Is(err, ErrMalformed) || err == nil && correlation != sent {
		return nil, &SetupError{"the server on this port does not speak Kafka's protocol", "check the port in brokers"}
	}
	if err = errors.Join(err, writeErr); err != nil {
		return nil, err
	}
	reply, err := s.readBody(&Call{Request: req}, size, s.timeout)
	return reply.Response, err
}

// recognise names the two protocols that most often turn up in Kafka's place.
func (s *socket) recognise() error {
	const tlsAlert, tlsMajorVersion = 21, 3
	head, err := s.in.Peek(4)
	switch {
	case bytes.HasPrefix(head, []byte("HTTP")):
		return &SetupError{"an HTTP server answers on this port", "check the port in brokers"}
	case bytes.HasPrefix(head, []byte{tlsAlert, tlsMajorVersion}):
		return &SetupError{"this port expects TLS", "set tls, or use the broker's plaintext port"}
	}
	return err
}
