package serde_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/serde/avro"
	"github.com/troupe-go/troupe/serde/registry"
)

func longs(c *registry.Client, options registry.Options) serde.Codec[int64] {
	return must(avro.New[int64](c, registry.Schema{Text: `"long"`}, options))
}

func TestRegistrationFollowsTheMode(t *testing.T) {
	for _, c := range []struct {
		mode              registry.Mode
		existing, refusal string
	}{
		{registry.Never, "", "set Register to IfSubjectMissing"},
		{registry.Never, `"int"`, "set Register to Always"},
		{registry.Never, `"long"`, ""},
		{registry.IfSubjectMissing, "", ""},
		{registry.IfSubjectMissing, `"int"`, "set Register to Always"},
		{registry.IfSubjectMissing, `"long"`, ""},
		{registry.Always, "", ""},
		{registry.Always, `"int"`, ""},
		{registry.Always, `"long"`, ""},
	} {
		f := newRegistry(t)
		if c.existing != "" {
			f.add("t-value", registry.Avro, c.existing)
		}
		codec := longs(f.client, registry.Options{Register: c.mode})
		if c.refusal == "" {
			rig.Equal(t, "the value", encode(t, codec, "t", 1), f.add("t-value", registry.Avro, `"long"`)+"\x02")
			continue
		}
		says(t, failure(codec.Prepare(t.Context(), serde.Target{Topic: "t"})), c.refusal)
		_, second := f.GetSchema("t-value", 2)
		rig.Equal(t, "something was registered", second || f.SubjectExists("t-value") && c.existing == "", false)
	}
}

func TestStrategiesNameTheSubject(t *testing.T) {
	for want, strategy := range map[string]registry.Strategy{
		"orders-key": nil, "shop.Order": registry.RecordName, "orders-shop.Order": registry.TopicRecordName,
	} {
		options, to := registry.Options{Register: registry.Always, Subject: strategy}, serde.Target{Topic: "orders", Key: true}
		a, j, p := newRegistry(t), newRegistry(t), newRegistry(t)
		must(avroOrders(a.client, options).Prepare(t.Context(), to))
		must(jsonOrders(j.client, options, false).Prepare(t.Context(), to))
		must(protoOrders(p.client, options).Prepare(t.Context(), to))
		rig.Equal(t, want+" exists", []bool{a.SubjectExists(want), j.SubjectExists(want), p.SubjectExists(want)}, []bool{true, true, true})
	}
	nameless := longs(newRegistry(t).client, registry.Options{Subject: registry.RecordName})
	says(t, failure(nameless.Prepare(t.Context(), serde.Target{Topic: "t"})), "needs a record name")
}

func TestARefusedSchemaIsNoOutage(t *testing.T) {
	f := newRegistry(t)
	f.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		registering := strings.HasSuffix(r.URL.Path, "/versions")
		if registering {
			status(http.StatusConflict, `{"error_code":409,"message":"incompatible with version 1"}`)(w, r)
		}
		return registering
	})
	err := failure(longs(f.client, always).Prepare(t.Context(), serde.Target{Topic: "t"}))
	says(t, err, "incompatible with version 1")
	rig.Equal(t, "an outage", errors.Is(err, serde.ErrUnavailable), false)
	rig.Equal(t, "requests", f.requests.Load(), 2)
}

func TestDecodersShareOneRequestForASchema(t *testing.T) {
	f := newRegistry(t)
	value := f.add("t", registry.Avro, `"long"`) + "\x02"
	var decoding sync.WaitGroup
	for range 20 {
		decoding.Go(func() {
			if v, err := decode(t, longs(f.client, always), value); v != 1 {
				t.Errorf("got %d, %v", v, err)
			}
		})
	}
	decoding.Wait()
	rig.Equal(t, "requests", f.requests.Load(), 1)
}

func TestManySchemasStayApartAndShareAConnection(t *testing.T) {
	f := newRegistry(t)
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(f)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	symbols := must(avro.New[string](connect(t, registry.Config{URLs: []string{server.URL}}), registry.Schema{}, always))
	values := map[string]string{}
	for i := range 200 {
		symbol := strings.Repeat("S", i+1)
		values[symbol] = f.add(symbol, registry.Avro, `{"type":"enum","name":"E","symbols":["`+symbol+`"]}`) + "\x00"
	}
	for range 2 {
		for symbol, value := range values {
			rig.Equal(t, "the symbol", must(decode(t, symbols, value)), symbol)
		}
	}
	rig.Equal(t, "requests", f.requests.Load(), 200)
	rig.Equal(t, "connections are reused", connections.Load() <= 16, true)
}

func TestAnUnknownIDIsAskedForAgainAndNeverRemembered(t *testing.T) {
	f := newRegistry(t)
	codec := longs(f.client, always)
	const value = "\x00\x00\x00\x00\x01\x02"
	for _, requests := range []int32{2, 3} {
		rig.Is(t, failure(decode(t, codec, value)), registry.ErrUnknownSchema)
		rig.Equal(t, "requests", f.requests.Load(), requests)
	}
	f.add("t", registry.Avro, `"long"`)
	rig.Equal(t, "once it exists", must(decode(t, codec, value)), 1)
}

func TestAReferenceIsReadAfterItsSubjectWasDeleted(t *testing.T) {
	f := newRegistry(t)
	value := encode(t, avroOrders(f.client, always), "orders", sample())
	admin := must(sr.NewClient(sr.URLs(f.url)))
	must(admin.DeleteSubject(t.Context(), "orders-value", sr.SoftDelete))
	must(admin.DeleteSubject(t.Context(), "shop.Money", sr.SoftDelete))
	rig.Equal(t, "the order", must(decode(t, avroOrders(f.client, always), value)), sample())
}

func TestAFailingServerGivesWayToTheNext(t *testing.T) {
	sick, well := newRegistry(t), newRegistry(t)
	sick.fail(status(http.StatusBadGateway, ""))
	codec := longs(connect(t, registry.Config{URLs: []string{sick.url, well.url}}), always)
	rig.Equal(t, "the value", must(decode(t, codec, encode(t, codec, "t", 7))), 7)
	rig.Equal(t, "requests to the failing server", sick.requests.Load(), 1)

	rig.Is(t, failure(longs(sick.client, always).Prepare(t.Context(), serde.Target{Topic: "t"})), serde.ErrUnavailable)
	rig.Equal(t, "requests, after three attempts", sick.requests.Load(), 4)
}

func TestCredentialsAreSentAndNeverShown(t *testing.T) {
	token := func(context.Context) (string, error) { return "hunter2", nil }
	for header, cfg := range map[string]registry.Config{
		"Basic YWw6aHVudGVyMg==": {Username: "al", Password: troupe.NewSecret("hunter2")},
		"Bearer hunter2":         {Token: token},
	} {
		f := newRegistry(t, srfake.WithAuth(header))
		cfg.URLs = []string{f.url}
		value := encode(t, longs(connect(t, cfg), always), "t", 7)
		says(t, failure(decode(t, longs(f.client, always), value)), "check Username and Password")
	}
	f := newRegistry(t)
	f.fail(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	inURL := connect(t, registry.Config{URLs: []string{strings.Replace(f.url, "//", "//al:hunter2@", 1)}})
	for _, err := range []error{
		failure(decode(t, longs(inURL, always), "\x00\x00\x00\x00\x01")),
		failure(registry.New(registry.Config{URLs: []string{"al:hunter2@registry"}})),
	} {
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got the error %v", err)
		}
	}
}

func TestTLSChecksTheServer(t *testing.T) {
	f := newRegistry(t)
	server := httptest.NewUnstartedServer(f)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	value := encode(t, longs(connect(t, registry.Config{URLs: []string{server.URL}, TLS: &tls.Config{RootCAs: roots}}), always), "t", 7)

	err := failure(decode(t, longs(connect(t, registry.Config{URLs: []string{server.URL}}), always), value))
	says(t, err, "certificate")
	rig.Is(t, err, serde.ErrUnavailable)
	says(t, failure(registry.New(registry.Config{URLs: []string{f.url}, TLS: &tls.Config{}})), "is not https")
}

func TestARedirectDoesNotTakeThePasswordOutOfTLS(t *testing.T) {
	plain := newRegistry(t)
	server := httptest.NewTLSServer(http.RedirectHandler(plain.url, http.StatusTemporaryRedirect))
	defer server.Close()
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	c := connect(t, registry.Config{URLs: []string{server.URL}, TLS: &tls.Config{RootCAs: roots}, Username: "al", Password: troupe.NewSecret("hunter2")})

	err := failure(decode(t, longs(c, always), "\x00\x00\x00\x00\x01\x02"))
	rig.Equal(t, "requests without TLS", plain.requests.Load(), 0)
	says(t, err, "307 Temporary Redirect; redirects are not followed")
	rig.Is(t, err, serde.ErrUnavailable)
}

func TestHeadersAndAnHTTPClientCarryEachRequest(t *testing.T) {
	f := newRegistry(t)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Target-Sr-Cluster") != "lsrc-1" || r.Host != "example.com" {
			http.Redirect(w, r, f.url+r.URL.Path, http.StatusTemporaryRedirect)
			return
		}
		f.ServeHTTP(w, r)
	}))
	defer server.Close()
	cfg := registry.Config{URLs: []string{server.URL}, HTTPClient: server.Client()}
	says(t, failure(longs(connect(t, cfg), always).Prepare(t.Context(), serde.Target{Topic: "t"})), "redirects are not followed")

	cfg.Headers = http.Header{"target-sr-cluster": {"lsrc-1"}, "Host": {"example.com"}}
	codec := longs(connect(t, cfg), always)
	rig.Equal(t, "the value", must(decode(t, codec, encode(t, codec, "t", 7))), 7)

	for refusal, cfg := range map[string]registry.Config{
		"set TLS or HTTPClient":        {TLS: &tls.Config{}, HTTPClient: server.Client()},
		"a name in Headers":            {Headers: http.Header{"X-Key: hunter2": nil}},
		"X-Key has a control":          {Headers: http.Header{"X-Key": {"hunter2\n"}}},
		"set the header Authorization": {Headers: http.Header{"authorization": {"hunter2"}}, Username: "al"},
	} {
		cfg.URLs = []string{server.URL}
		err := failure(registry.New(cfg))
		says(t, err, refusal)
		rig.Equal(t, "the secret is shown", strings.Contains(err.Error(), "hunter2"), false)
	}
}
