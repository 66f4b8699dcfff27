package wire

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/kafka"
)

// Mechanism is a SASL mechanism, with its source of credentials.
type Mechanism struct {
	Name string
	// Start begins one authentication with the broker on host. Sockets call it concurrently.
	Start func(ctx context.Context, host string) (Conversation, error)
}

// Conversation is the client's side of one authentication.
type Conversation struct {
	First []byte
	// Next takes the broker's answer, and returns the next message, or nil when
	// the conversation is over. Without it, First is the only message.
	Next func(answer []byte) ([]byte, error)
	// Unanswered counts, from 1, the last message if the mechanism has no answer to it.
	Unanswered int
	// Rejected, unless nil, is called if the broker turns the credentials down.
	Rejected func()
	// Secrets are struck out of whatever the broker says.
	Secrets []string
}

// Session describes a successful authentication.
type Session struct {
	// Lifetime is zero if the session never expires.
	Lifetime time.Duration
	Took     time.Duration
	// Renewed is false for a connection's first session.
	Renewed bool
}

// ErrCredentials is the cause of a SetupError when credentials were rejected:
// by a broker, or by the service that issues tokens or tickets.
var ErrCredentials = errors.New("the credentials were rejected")

// Rejected returns the error for credentials that were turned down, for the reason given.
func Rejected(reason, fix string) error {
	return &SetupError{Problem: fmt.Sprintf("%v: %s", ErrCredentials, reason), Fix: fix, Err: ErrCredentials}
}

const (
	// renewAfter is the share of a session's lifetime after which it is renewed.
	renewAfter = 0.8
	// maxBareToken is the most that a broker takes in one SASL message by default.
	maxBareToken = 512 << 10
)

// exchanger sends a request and returns its response.
type exchanger func(kmsg.Request) (kmsg.Response, error)

// authenticate begins a session on a socket that has nothing in flight.
func (s *socket) authenticate(ctx context.Context, m *Mechanism, exchange exchanger) (Session, error) {
	began := time.Now()
	talk, err := s.begin(ctx, m)
	if err != nil {
		return Session{}, fmt.Errorf("getting credentials for %s: %w", m.Name, err)
	}
	bare, err := s.handshake(m.Name, exchange)
	if err != nil {
		return Session{}, err
	}
	var lifetime time.Duration
	for n, message := 1, talk.First; message != nil; n++ {
		var answer []byte
		sent := time.Now() // the broker's clock for the session starts later than this
		if bare {
			answer, err = s.exchangeBare(message, n != talk.Unanswered)
		} else {
			answer, lifetime, err = s.exchangeToken(message, talk.Secrets, exchange)
		}
		message = nil
		if err == nil && talk.Next != nil {
			message, err = talk.Next(answer)
		}
		if err != nil {
			if errors.Is(err, ErrCredentials) && talk.Rejected != nil {
				talk.Rejected()
			}
			return Session{}, fmt.Errorf("authenticating with %s: %w", m.Name, unanswered(atCredentials, err))
		}
		s.renewAt = (time.Time{})
		if lifetime > 0 {
			s.renewAt = sent.Add(time.Duration(renewAfter * float64(lifetime)))
		}
	}
	return Session{Lifetime: lifetime, Took: time.Since(began)}, nil
}

// begin calls Start, which runs the application's providers: one that hangs or
// panics must cost no more than this attempt.
func (s *socket) begin(ctx context.Context, m *Mechanism) (Conversation, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	return contain(ctx, "the provider", func() (Conversation, error) { return m.Start(ctx, s.host) }, func(Conversation) {})
}

// handshake names the mechanism. It reports whether the messages then travel
// bare, outside any request, as they do before Kafka 1.0.
func (s *socket) handshake(mechanism string, exchange exchanger) (bare bool, err error) {
	req := kmsg.NewPtrSASLHandshakeRequest()
	req.Mechanism = mechanism
	req.Version, err = s.versions.choose(kmsg.SASLHandshake, nil, need{})
	if err != nil {
		return false, err
	}
	resp, err := exchange(req)
	if err != nil {
		return false, fmt.Errorf("no answer to the SASL handshake: %w", err)
	}
	switch answer := resp.(*kmsg.SASLHandshakeResponse); kafka.Code(answer.ErrorCode) {
	case 0:
		return req.Version == 0, nil
	case kafka.UnsupportedSASLMechanism:
		return false, &SetupError{
			Problem: fmt.Sprintf("this port expects SASL with one of %q", answer.SupportedMechanisms),
			Fix:     "set sasl.mechanism to one of them",
			Err:     errMechanism,
		}
	case kafka.IllegalSASLState:
		return false, &SetupError{Problem: "this port does not use SASL", Fix: "remove sasl, or use the broker's SASL port"}
	default:
		return false, fmt.Errorf("the SASL handshake failed with %s", kafka.Code(answer.ErrorCode).Error())
	}
}

var errMechanism = errors.New("the mechanism is not enabled")

// exchangeToken wraps no kafka.Code in its errors: a caller would take that for the answer to its own request.
func (s *socket) exchangeToken(message []byte, secrets []string, exchange exchanger) (answer []byte, lifetime time.Duration, err error) {
	req := kmsg.NewPtrSASLAuthenticateRequest()
	req.SASLAuthBytes = message
	req.Version, err = s.versions.choose(kmsg.SASLAuthenticate, nil, need{})
	if err != nil {
		return nil, 0, err
	}
	resp, err := exchange(req)
	if err != nil {
		return nil, 0, err
	}
	reply := resp.(*kmsg.SASLAuthenticateResponse)
	code := kafka.Code(reply.ErrorCode)
	if code == 0 {
		const century = 100 * 365 * 24 * time.Hour // a token that never expires would overflow
		return reply.SASLAuthBytes, time.Duration(min(reply.SessionLifetimeMillis, century.Milliseconds())) * time.Millisecond, nil
	}
	said := code.Error()
	if reply.ErrorMessage != nil {
		said = fmt.Sprintf("%s, %.300q", said, strikeOut(*reply.ErrorMessage, secrets))
	}
	if code == kafka.SASLAuthenticationFailed {
		return nil, 0, Rejected("the broker said "+said, "check the credentials under sasl")
	}
	return nil, 0, errors.New("the broker said " + said)
}

func strikeOut(text string, secrets []string) string {
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "[redacted]")
		}
	}
	return text
}

func (s *socket) exchangeBare(message []byte, answered bool) ([]byte, error) {
	s.out = append(binary.BigEndian.AppendUint32(s.out[:0], uint32(len(message))), message...)
	if err := s.flush(); err != nil || !answered {
		return nil, err
	}
	s.patience = s.timeout
	defer func() { s.patience = 0 }()
	var size uint32
	if err := binary.Read(s.in, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > maxBareToken {
		return nil, fmt.Errorf("%w: a SASL message of %d bytes", ErrMalformed, size)
	}
	var answer bytes.Buffer
	_, err := io.CopyN(&answer, s.in, int64(size))
	return answer.Bytes(), err
}
