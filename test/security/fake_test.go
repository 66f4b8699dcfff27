package security_test

import (
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
)

// overTLS returns a kfake rig with ten records in each of two partitions. The
// rig's own client presents a certificate, and Troupe's dialer is left plain.
func overTLS(t *testing.T, server *tls.Config, own []kgo.Opt, opts ...kfake.Opt) *rig.Rig {
	c := testcluster.Fake(t, append(opts, kfake.TLS(server), kfake.NumBrokers(1))...)
	client := &tls.Config{RootCAs: ca.Pool(), Certificates: ca.Server().Certificates}
	c.ClientOpts = append([]kgo.Opt{kgo.Dialer((&tls.Dialer{Config: client}).DialContext)}, own...)
	r := rig.New(t, c, 2)
	r.Feed(10)
	return r
}

// withSASL is overTLS with the user alice under PLAIN and both SCRAMs.
func withSASL(t *testing.T, opts ...kfake.Opt) *rig.Rig {
	opts = append(opts, kfake.EnableSASL())
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		opts = append(opts, kfake.Superuser(mechanism, "alice", password))
	}
	return overTLS(t, ca.Server("127.0.0.1"), []kgo.Opt{kgo.SASL(plain.Auth{User: "alice", Pass: password}.AsMechanism())}, opts...)
}

// judgedBy returns a rig whose broker takes a mechanism that kfake lacks. judge fills in the answer to each message.
func judgedBy(t *testing.T, mechanism string, judge func(message []byte, resp *kmsg.SASLAuthenticateResponse), hosts ...string) *rig.Rig {
	r := overTLS(t, ca.Server(append(hosts, "127.0.0.1")...), nil)
	r.Fake.Control(func(req kmsg.Request) (kmsg.Response, error, bool) {
		r.Fake.KeepControl()
		switch resp := req.ResponseKind().(type) {
		case *kmsg.SASLHandshakeResponse:
			if got := req.(*kmsg.SASLHandshakeRequest).Mechanism; got != mechanism {
				t.Errorf("the handshake names %s", got)
			}
			return resp, nil, true
		case *kmsg.SASLAuthenticateResponse:
			judge(req.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes, resp)
			return resp, nil, true
		}
		return nil, nil, false
	})
	return r
}

func deny(resp *kmsg.SASLAuthenticateResponse, why string) {
	resp.ErrorCode, resp.ErrorMessage = 58, &why // SASL_AUTHENTICATION_FAILED
}

// toFake dials the rig's one broker, whatever the address, and counts the connections.
func toFake(r *rig.Rig, dials *atomic.Int32) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, _ string) (net.Conn, error) {
		dials.Add(1)
		return r.Dial(ctx, network, r.Brokers()[0])
	}
}
