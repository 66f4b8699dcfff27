package main

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/internal/testpki"
)

// failsAt checks that step is the first to fail, and that what is said of it has the phrase.
func failsAt(t *testing.T, config, step, phrase string) {
	t.Helper()
	r := runWith(t, "", "check", "--json", "--timeout", "3s", "-c", configFile(t, config))
	if step == "config" {
		r.exits(exitUsage)
	} else {
		r.exits(exitFailed)
	}
	rig.Equal(t, "the password is shown", strings.Contains(r.stdout+r.stderr, "hunter"), false)
	for line := range strings.Lines(r.stdout) {
		var f finding
		rig.Is(t, json.Unmarshal([]byte(line), &f), nil)
		if f.OK {
			continue
		}
		if f.Step != step || !strings.Contains(f.Detail+f.Fix, phrase) {
			t.Fatalf("want %q at %s, in:\n%s", phrase, step, r.stdout)
		}
		return
	}
	t.Fatalf("no step failed in:\n%s", r.stdout)
}

// deafPort is a port that the test holds, and that refuses connections: the near end of one of its own.
func deafPort(t *testing.T) *net.TCPAddr {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Is(t, err, nil)
	t.Cleanup(func() { _ = listener.Close() })
	conn, err := net.Dial("tcp", listener.Addr().String())
	rig.Is(t, err, nil)
	t.Cleanup(func() { _ = conn.Close() })
	return conn.LocalAddr().(*net.TCPAddr)
}

func TestCheckNamesTheStepThatFailsAndTheFix(t *testing.T) {
	ca := testpki.NewAuthority("check")
	plain := testcluster.Fake(t, kfake.NumBrokers(1), kfake.SeedTopics(1, "orders", "private"))
	plain.Fake.Fault(
		kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: "private", Err: kerr.TopicAuthorizationFailed, Count: -1},
		kfake.Fault{Group: "private", Err: kerr.GroupAuthorizationFailed, Count: -1})
	secure := testcluster.Fake(t, kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"),
		kfake.TLS(ca.Server("127.0.0.1")), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-256", "alice", "hunter2"))
	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()
	at := func(addr any) string { return fmt.Sprintf("brokers: ['%v']\n", addr) }
	open, closed := at(plain.Brokers()[0]), at(secure.Brokers()[0])
	trust := "tls: {ca_file: " + configFile(t, string(ca.Cert)) + "}\n"
	const login = "sasl: {mechanism: scram-sha-256, username: alice, password: hunter%d}\n"

	runWith(t, "", "check", "-c", configFile(t, closed+trust+fmt.Sprintf(login, 2)+"group: g\ntopics: [orders]")).
		exits(0, "is trusted", "authenticated with SCRAM-SHA-256", "orders: readable", "ok group g")
	runWith(t, "", "check", "-c", configFile(t, open+trust+fmt.Sprintf(login, 2)), "--brokers", "SASL_SSL://"+secure.Brokers()[0]).exits(0, "authenticated")
	runWith(t, "", "topics", "list", "--brokers", "PLAINTEXT://"+plain.Brokers()[0]).exits(0, "orders")
	runWith(t, "", "topics", "list", "--brokers", "SSL://"+plain.Brokers()[0]).exits(exitUsage, "needs tls")
	for _, c := range []struct{ config, step, phrase string }{
		{open + "topcs: [orders]", "config", "topcs"},
		{open + "topics: [orders]", "config", "group"},
		{at("a..b:9092"), "lookup", "DNS"}, // not a legal name, so no server is asked
		{at(deafPort(t)), "socket", "refused"},
		{at(web.Listener.Addr()), "versions", "HTTP"},
		{open + trust, "tls", "remove tls"},
		{closed, "tls", "set tls"},
		{closed + "tls: {}", "tls", "tls.ca_file"},
		{closed + trust, "sasl", "sasl"},
		{closed + trust + fmt.Sprintf(login, 3), "sasl", "credentials"},
		{open + "group: g\ntopics: [private]", "topic", "grant this user Read"},
		{open + "group: g\ntopics: [ordres]", "topic", "does not exist"},
		{open + "group: private\ntopics: [orders]", "group", "grant this user Read"},
	} {
		t.Run(c.step+" "+c.phrase, func(t *testing.T) { failsAt(t, c.config, c.step, c.phrase) })
	}
}

func TestCheckBlamesAnAdvertisedAddressOnTheBroker(t *testing.T) {
	c, gone := testcluster.Fake(t, kfake.NumBrokers(1)), deafPort(t)
	c.Fake.ControlKey(kmsg.Metadata.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		c.Fake.KeepControl()
		resp := req.ResponseKind().(*kmsg.MetadataResponse)
		resp.Brokers = []kmsg.MetadataResponseBroker{{Host: "127.0.0.1", Port: int32(gone.Port)}}
		return resp, nil, true
	})
	failsAt(t, "brokers: ["+c.Brokers()[0]+"]", "socket", "advertised.listeners")
}
