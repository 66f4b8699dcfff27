package security_test

import (
	"crypto/tls"
	"crypto/x509"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testpki"
	"github.com/troupe-go/troupe/telemetry"
)

func TestTheBrokersCertificateAndHostAreVerified(t *testing.T) {
	t.Parallel()
	r := overTLS(t, ca.Server("127.0.0.1", "kafka.test"), nil)
	reads(r, secured(r, trusting(t), nil))
	own := &tls.Config{RootCAs: ca.Pool()}
	reads(r, secured(r, &troupe.TLSConfig{Config: own}, nil))
	rig.Equal(t, "the server name in the application's config", own.ServerName, "")

	_ = rig.ErrorAs[x509.UnknownAuthorityError](t, refused(r, secured(r, &troupe.TLSConfig{}, nil), "not trusted", "tls.ca_file"))
	reads(r, secured(r, &troupe.TLSConfig{InsecureSkipVerify: true}, nil))

	cfg := secured(r, trusting(t), nil)
	cfg.Brokers, cfg.Dialer = []string{"other.test:9092"}, toFake(r, new(atomic.Int32))
	_ = rig.ErrorAs[x509.HostnameError](t, refused(r, cfg, "other.test", "tls.server_name"))
	cfg.TLS.ServerName = "kafka.test"
	reads(r, cfg)
}

func TestVerifyCAChecksTheAuthorityAndNotTheHost(t *testing.T) {
	t.Parallel()
	r := overTLS(t, ca.Server("127.0.0.1"), nil)
	cfg := secured(r, trusting(t), nil)
	cfg.TLS.ServerName = "other.test"
	_ = refused(r, cfg, "tls.verify")
	cfg.TLS.Verify = "CA"
	reads(r, cfg)
	foreign := &troupe.TLSConfig{CAFile: file(t, testpki.NewAuthority("other").Cert), Verify: "ca"}
	_ = rig.ErrorAs[x509.UnknownAuthorityError](t, refused(r, secured(r, foreign, nil), "not trusted", "tls.ca_file"))

	for key, bad := range map[string]troupe.TLSConfig{"tls.ca_file": {Verify: "ca"}, "tls.verify": {Verify: "none"}} {
		rig.Equal(t, "key", rig.ErrorAs[*troupe.ConfigError](t, secured(r, &bad, nil).Validate()).Key, key)
	}
}

func mutual(seen *rig.Log[string]) *tls.Config {
	server := ca.Server("127.0.0.1")
	server.ClientAuth, server.ClientCAs = tls.RequireAndVerifyClientCert, ca.Pool()
	server.VerifyConnection = func(state tls.ConnectionState) error {
		seen.Add(state.PeerCertificates[0].Subject.CommonName)
		return nil
	}
	return server
}

func presenting(t testing.TB, id *testpki.Identity) *troupe.TLSConfig {
	return &troupe.TLSConfig{CAFile: file(t, ca.Cert), CertFile: file(t, id.Cert), KeyFile: file(t, id.Key)}
}

func TestAMissingOrForeignClientCertificateIsTerminal(t *testing.T) {
	t.Parallel()
	r := overTLS(t, mutual(new(rig.Log[string])), nil)
	_ = refused(r, secured(r, trusting(t), nil), "tls.cert_file")
	_ = refused(r, secured(r, presenting(t, testpki.NewAuthority("other").Issue("alice")), nil), "tls.cert_file")
}

func TestRenewedFilesAreUsedWithNoRestart(t *testing.T) {
	t.Parallel()
	var seen rig.Log[string]
	r := overTLS(t, mutual(&seen), nil)
	cfg, sockets := secured(r, presenting(t, ca.Issue("first")), nil), &rig.Sockets{Through: r.Dial}
	cfg.Dialer = sockets.Dial
	m, sink := start(r, cfg)
	sink.Exactly(t, 2, 10)

	// Halfway through the renewal the two files do not match.
	second := ca.Issue("second")
	write(t, cfg.TLS.CertFile, second.Cert)
	sockets.Cut()
	m.AwaitFailure("does not match")
	write(t, cfg.TLS.KeyFile, second.Key)
	r.Feed(10)
	sink.Exactly(t, 2, 20)
	if !slices.Contains(seen.All(), "second") || len(rig.Events[telemetry.ActorRestarted](m)) > 0 {
		t.Fatalf("the broker saw %v, and these restarted: %v", seen.All(), rig.Events[telemetry.ActorRestarted](m))
	}

	write(t, cfg.TLS.CAFile, testpki.NewAuthority("other").Cert)
	sockets.Cut()
	m.AwaitFailure("not trusted")
	write(t, cfg.TLS.CAFile, ca.Cert)
	r.Feed(10)
	sink.Exactly(t, 2, 30)
	m.Close()
}
