package application_test

import (
	"context"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/sasl"
	"github.com/troupe-go/troupe/telemetry"
)

// survivesFirstDial checks that a consumer whose first dial goes to first reports a failure, and then reads the topic.
func survivesFirstDial(t *testing.T, r *rig.Rig, first func(ctx context.Context, addr string) (net.Conn, error)) error {
	t.Helper()
	var dials atomic.Int32
	cfg := r.Config()
	cfg.RequestTimeout = 5 * time.Second
	cfg.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if dials.Add(1) == 1 {
			return first(ctx, addr)
		}
		return r.Dial(ctx, network, addr)
	}
	m := r.Start(cfg, accept)
	failure := rig.Await[telemetry.ConnectionFailed](m, 1)
	finishes(t, r, m)
	return failure.Err
}

func TestAFaultInADialerFailsOneDial(t *testing.T) {
	nothing := fault{"no connection and no error", func() error { return nil }, "neither a connection nor an error"}
	withEach(t, slices.Concat(badErrors, panics, goexit, []fault{nothing}), func(t *testing.T, r *rig.Rig, f fault) {
		f.reports(t, survivesFirstDial(t, r, func(context.Context, string) (net.Conn, error) { return nil, f.commit() }))
	})
}

func TestADialThatIgnoresItsContextIsGivenUpAndItsLateConnectionClosed(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		late, peer := net.Pipe()
		err := survivesFirstDial(t, r, func(context.Context, string) (net.Conn, error) {
			time.Sleep(time.Hour)
			return late, nil
		})
		fault{want: "the dial did not finish"}.reports(t, err)
		if _, err := peer.Read(make([]byte, 1)); err == nil {
			t.Error("the late connection was used")
		}
	})
}

// faultyConn commits a fault in each Read after its first, which is the broker's versions.
type faultyConn struct {
	net.Conn
	fault
	reads atomic.Int32
}

func (c *faultyConn) Read(p []byte) (int, error) {
	if c.reads.Add(1) > 1 {
		return 0, c.commit()
	}
	return c.Conn.Read(p)
}

func TestAPanicInADialersConnectionFailsThatConnection(t *testing.T) {
	withEach(t, slices.Concat(panics, goexit), func(t *testing.T, r *rig.Rig, f fault) {
		f.reports(t, survivesFirstDial(t, r, func(ctx context.Context, addr string) (net.Conn, error) {
			conn, err := r.Dial(ctx, "tcp", addr)
			return &faultyConn{Conn: conn, fault: f}, err
		}))
	})
	virtual(t, func(t *testing.T, r *rig.Rig) {
		err := survivesFirstDial(t, r, func(context.Context, string) (net.Conn, error) { return (*faultyConn)(nil), nil })
		fault{want: "nil pointer"}.reports(t, err)
	})
}

func TestAFaultInACredentialsProviderFailsOneAttempt(t *testing.T) {
	for _, f := range slices.Concat(badErrors, panics, goexit) {
		t.Run(f.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster := testcluster.Virtual(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "ada", "password"))
				var calls atomic.Int32
				var events rig.Log[telemetry.Event]
				cfg := (&rig.Rig{Cluster: cluster, T: t, Topic: "orders"}).Config()
				cfg.Subscribers = append(cfg.Subscribers, events.Add)
				cfg.SASL = &sasl.Config{Mechanism: "PLAIN", AllowPlaintext: true, Provider: func(context.Context) (sasl.Credentials, error) {
					if calls.Add(1) == 1 {
						return sasl.Credentials{}, f.commit()
					}
					return sasl.Credentials{Username: "ada", Password: sasl.NewSecret("password")}, nil
				}}
				client, err := troupe.Connect(t.Context(), cfg)
				if err != nil {
					t.Fatal(err)
				}
				rig.Equal(t, "closing", client.Close(t.Context()), nil)
				var failure error
				for _, e := range events.All() {
					if failed, ok := e.(telemetry.ConnectionFailed); ok {
						failure = failed.Err
					}
				}
				f.reports(t, failure)
			})
		})
	}
}
