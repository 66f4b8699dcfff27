package wire

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/kafka"
)

// SetupError is [kafka.SetupError].
type SetupError = kafka.SetupError

var (
	errNotKafka  = &SetupError{Problem: "the server on this port does not speak Kafka's protocol", Fix: "check the port in brokers"}
	errHTTP      = &SetupError{Problem: "an HTTP server answers on this port", Fix: "check the port in brokers"}
	errWantsTLS  = &SetupError{Problem: "this port expects TLS", Fix: "set tls, or use the broker's plaintext port"}
	errPlaintext = &SetupError{Problem: "this port does not use TLS", Fix: "remove tls, or use the broker's TLS port"}
)

// recognise names the two protocols that most often turn up in Kafka's place.
func recognise(head []byte) error {
	const tlsAlert, tlsMajorVersion = 21, 3
	switch {
	case bytes.HasPrefix(head, []byte("HTTP")):
		return errHTTP
	case bytes.HasPrefix(head, []byte{tlsAlert, tlsMajorVersion}):
		return errWantsTLS
	}
	return nil
}

const checkClientCertificate = "if it wants a client certificate, check tls.cert_file and tls.key_file"

// explainTLS turns the TLS failures that no retry can mend into a SetupError.
func explainTLS(err error) error {
	if header, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		if errors.Is(recognise(header.RecordHeader[:]), errHTTP) {
			return errHTTP
		}
		return errPlaintext
	}
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		fix := "check tls.ca_file and tls.server_name"
		if errors.As(err, new(x509.HostnameError)) {
			fix += "; if the provider's certificates name no host, set tls.verify to ca"
		}
		return &SetupError{Problem: "the broker's certificate is not trusted: " + err.Error(), Fix: fix, Err: err}
	}
	// crypto/tls has no exported type for an alert from the peer.
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" && op.Err.Error() != "tls: internal error" {
		return &SetupError{Problem: "the broker refused the TLS connection: " + op.Err.Error(), Fix: checkClientCertificate, Err: err}
	}
	return err
}

// stage is a step in the opening of a connection.
type stage int

const (
	atTLS stage = iota
	atVersions
	atCredentials
	atFirstCall
)

// silence is a peer that hung up or fell silent at some stage, and gave no reason.
type silence struct {
	error
	stage stage
}

func (s silence) Unwrap() error { return s.error }

// unanswered marks err for Diagnose, if it is a silence.
func unanswered(at stage, err error) error {
	if hungUp(err) || at < atCredentials && timedOut(err) || at == atVersions && garbled(err) {
		return silence{err, at}
	}
	return err
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// garbled reports a TLS record that cannot be decrypted. That is how Kafka 2.8's refusal of a client certificate arrives under TLS 1.3.
func garbled(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "local error" && op.Err.Error() == "tls: bad record MAC"
}

func timedOut(err error) bool {
	timeout, ok := errors.AsType[net.Error](err)
	return ok && timeout.Timeout()
}

// probeTimeout is short, since a probe only improves on an error that is already known.
const probeTimeout = 5 * time.Second

// Diagnose looks into a connection that ended without a word. That is how a
// broker answers the wrong kind of security, but also how one goes down, so it
// opens one more connection to tell which. It returns a SetupError if that gives
// proof, and otherwise failure. Credentials go only where cfg would send them.
func Diagnose(ctx context.Context, cfg DialConfig, failure error) error {
	conn, isConn := errors.AsType[*ConnError](failure)
	quiet, isSilence := errors.AsType[silence](failure)
	if !isConn || !isSilence {
		return failure
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cfg.Timeout = min(cfg.Timeout, probeTimeout)
	if found := probe(ctx, conn.Addr, cfg, quiet.stage); found != nil {
		return &ConnError{Addr: conn.Addr, Err: found}
	}
	return failure
}

func probe(ctx context.Context, addr string, cfg DialConfig, at stage) error {
	switch {
	case at == atTLS:
		cfg.TLS, cfg.SASL, cfg.ClientID = nil, nil, ""
		if _, _, err := dial(ctx, addr, &cfg); err == nil {
			return errPlaintext
		} else if errors.Is(err, errHTTP) {
			return errHTTP
		}
	case at == atVersions && cfg.TLS == nil:
		cfg.TLS, cfg.SASL = func() (*tls.Config, error) { return new(tls.Config), nil }, nil
		if _, _, err := dial(ctx, addr, &cfg); err == nil || errors.As(err, new(*tls.CertificateVerificationError)) {
			return errWantsTLS
		} else if errors.Is(err, errHTTP) {
			return errHTTP // it was waiting for the end of a line, and a TLS hello always has one
		}
	case at == atVersions:
		cfg.SASL = nil
		if _, _, err := dial(ctx, addr, &cfg); garbled(err) {
			return &SetupError{Problem: "the broker keeps ending the TLS connection with a record that cannot be read", Fix: checkClientCertificate, Err: err}
		}
	case at == atCredentials:
		_, _, err := dial(ctx, addr, &cfg)
		if again, ok := errors.AsType[silence](err); ok && again.stage == atCredentials {
			return Rejected("the broker hung up on them twice", "check the credentials under sasl")
		}
	case at == atFirstCall && cfg.SASL == nil:
		// A port with SASL answers an unknown mechanism by listing its own, and then serves nothing.
		if s, _, err := dial(ctx, addr, &cfg); err == nil {
			if _, refusal := s.handshake("", s.exchange); errors.Is(refusal, errMechanism) {
				if _, err := s.exchange(kmsg.NewPtrListGroupsRequest()); hungUp(err) {
					return refusal
				}
			}
		}
	}
	return nil
}
