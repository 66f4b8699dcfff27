package connection_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/internal/testpki"
)

const bootstrap = "bootstrap.test:9092"

func TestASilentSocketIsFoundByItsDeadline(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		cfg, sockets := watched(r)
		cfg.RequestTimeout = 10 * time.Second
		var sink rig.Sink
		m := r.Start(cfg, sink.Handler())
		sink.Exactly(t, 3, 10)
		silenced := time.Now()
		for _, socket := range sockets.All() {
			socket.Silent.Store(true)
		}
		m.AwaitFailure("no answer to Fetch")
		// The fetch was sent at most one max_wait before the silence.
		if took := time.Since(silenced); took < cfg.RequestTimeout || took > cfg.RequestTimeout+500*time.Millisecond {
			t.Fatalf("a silent fetch was found after %v", took)
		}
		m.AwaitFailure("no answer to Heartbeat")
		r.Feed(10)
		sink.Exactly(t, 3, 20)
	})
}

func TestBrokersThatAllMoveAreFoundThroughTheBootstrapList(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		var front atomic.Pointer[string]
		front.Store(&r.Brokers()[0])
		direct := r.Dial
		sockets := &rig.Sockets{Through: func(ctx context.Context, network, addr string) (net.Conn, error) {
			if addr == bootstrap {
				addr = *front.Load()
			}
			return direct(ctx, network, addr)
		}}
		cfg := r.Config()
		cfg.Brokers, cfg.Dialer = []string{bootstrap}, sockets.Dial
		var sink rig.Sink
		m := r.Start(cfg, sink.Handler())
		sink.Exactly(t, 3, 10)

		old := r.Brokers()
		for node := range int32(3) {
			removed := r.Fake.RemoveNode(node)
			if _, _, err := r.Fake.AddNode(node, 9192+int(node)); err != nil || removed != nil {
				t.Fatal(err, removed)
			}
		}
		front.Store(&r.Fake.ListenAddrs()[0])
		sockets.Cut()
		r.ClientOpts = append(r.ClientOpts, seeds(r.Fake.ListenAddrs()))
		r.Feed(10)
		sink.Exactly(t, 3, 20)
		rig.Eventually(t, "the old addresses have no actors", func() bool {
			return !slices.ContainsFunc(paths(m.Snapshot().Tree), func(path string) bool {
				return slices.ContainsFunc(old, func(addr string) bool { return strings.HasSuffix(path, "connection "+addr) })
			})
		})
		m.Close()
	})
}

func TestAnUnreachableAdvertisedAddressIsNamed(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
			if addr != bootstrap {
				return nil, errors.New("no route")
			}
			return r.Dial(ctx, network, r.Brokers()[0])
		}
		cfg := r.Config()
		cfg.Brokers, cfg.Dialer = []string{bootstrap}, dial
		failure := r.Start(cfg, new(rig.Sink).Handler()).AwaitFailure("advertised.listeners")
		if !slices.Contains(r.Brokers(), failure.Addr) {
			t.Fatalf("the hint is given for %s", failure.Addr)
		}
		cluster, _ := startCluster(t, cfg.Brokers, dial)
		reply := cluster.At(failure.Addr, nil)(t.Context(), call(kmsg.NewPtrMetadataRequest()))
		_ = rig.ErrorAs[error](t, reply.Err, "the cluster advertises "+failure.Addr, "advertised.listeners")
	})
}

// greeter is a server that answers anything with a greeting, and hangs up.
func greeter(t *testing.T, greeting string) (addr string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = conn.Read(make([]byte, 4096))
			_, _ = io.WriteString(conn, greeting)
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestTheWrongKindOfPortIsATerminalErrorThatSaysSo(t *testing.T) {
	ca := testpki.NewAuthority("ca")
	secure := &troupe.TLSConfig{Config: &tls.Config{RootCAs: ca.Pool()}}
	web := httptest.NewUnstartedServer(http.NotFoundHandler())
	web.Config.ErrorLog = log.New(io.Discard, "", 0)
	web.Start()
	t.Cleanup(web.Close)
	plain := testcluster.New(t)
	for name, c := range map[string]struct {
		addr string
		tls  *troupe.TLSConfig
		says string
	}{
		"TLS to plain Kafka":    {plain.Brokers()[0], secure, "does not use TLS"},
		"plain to a TLS alert":  {greeter(t, "\x15\x03\x03\x00\x02\x02\x50"), nil, "expects TLS"},
		"plain to HTTP":         {web.Listener.Addr().String(), nil, "HTTP server"},
		"TLS to HTTP":           {web.Listener.Addr().String(), secure, "HTTP server"},
		"plain to SSH":          {greeter(t, "SSH-2.0-OpenSSH_9.2\r\n"), nil, "does not speak Kafka"},
		"plain to a huge frame": {greeter(t, "\x7f\xff\xff\xff\x00\x00\x00\x07"), nil, "does not speak Kafka"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := &rig.Rig{Cluster: plain, T: t, Topic: "orders", Group: "billing"}
			cfg := r.Config()
			cfg.Brokers, cfg.TLS, cfg.RequestTimeout = []string{c.addr}, c.tls, 2*time.Second
			_ = rig.ErrorAs[*troupe.SetupError](t, r.Start(cfg, new(rig.Sink).Handler()).Result(), c.addr, c.says)
		})
	}
}

func TestPlaintextToATLSPortThatHangsUpSaysSo(t *testing.T) {
	r := &rig.Rig{Cluster: testcluster.Fake(t, kfake.TLS(testpki.NewAuthority("ca").Server("127.0.0.1"))), T: t, Topic: "orders", Group: "billing"}
	_ = rig.ErrorAs[*troupe.SetupError](t, r.Start(r.Config(), new(rig.Sink).Handler()).Result(), "expects TLS", "set tls")
}

func TestABrokerThatHangsUpAtTheStartIsWaitedFor(t *testing.T) {
	for _, key := range []kmsg.Key{kmsg.ApiVersions, kmsg.Metadata} {
		t.Run(key.Name(), func(t *testing.T) {
			virtual(t, func(t *testing.T, r *rig.Rig) {
				recovers := time.Now().Add(10 * time.Second)
				r.Fake.ControlKey(key.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
					r.Fake.KeepControl()
					if time.Now().Before(recovers) {
						return nil, errors.New("hang up"), true
					}
					return nil, nil, false
				})
				var sink rig.Sink
				r.Start(r.Config(), sink.Handler())
				sink.Exactly(t, 3, 10)
			})
		})
	}
}

func TestStoppingClosesEverySocketEvenDuringAnOutage(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		cfg, sockets := watched(r)
		cfg.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := sockets.Dial(ctx, network, addr)
			if err == nil {
				conn.(*rig.Socket).Silent.Store(true)
			}
			return conn, err
		}
		m := r.Start(cfg, new(rig.Sink).Handler())
		sockets.WaitLen(t, 3)
		m.Close()
		rig.Eventually(t, "every socket is closed", func() bool {
			return !slices.ContainsFunc(sockets.All(), func(s *rig.Socket) bool { return !s.Closed.Load() })
		})
	})
}
