//go:build unix

package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	franzsasl "github.com/twmb/franz-go/pkg/sasl"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/auth"
	"github.com/troupe-go/troupe/internal/keyfile"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/internal/wire"
	_ "github.com/troupe-go/troupe/sasl/awsmsk" // a config file may name any mechanism
	_ "github.com/troupe-go/troupe/sasl/kerberos"
)

// franzOptions has franz-go connect as Troupe would.
func franzOptions(a access, more ...kgo.Opt) ([]kgo.Opt, error) {
	cfg, err := a.config()
	if err != nil {
		return nil, err
	}
	opts := []kgo.Opt{
		kgo.SeedBrokers(cfg.Brokers...),
		kgo.ClientID(cmp.Or(cfg.ClientID, "appsim")),
		kgo.Rack(cfg.Rack),
		kgo.RequestTimeoutOverhead(requestTimeout),
		kgo.MetadataMinAge(time.Second),
		kgo.WithLogger(kgo.BasicLogger(a.log, kgo.LogLevelInfo, func() string { return time.Now().Format("15:04:05.000 ") })),
	}
	if cfg.Dialer != nil {
		opts = append(opts, kgo.Dialer(cfg.Dialer))
	}
	if cfg.TLS != nil {
		security, err := loadTLS(cfg.TLS)
		if err != nil {
			return nil, err
		}
		opts = append(opts, kgo.DialTLSConfig(security))
	}
	var problems schema.Problems
	if cfg.SASL != nil {
		opts = append(opts, kgo.SASL(mechanism{auth.Build(&problems, *cfg.SASL, cfg.TLS != nil)}))
	}
	return append(opts, more...), errors.Join(problems...)
}

func connectFranz(a access, more ...kgo.Opt) (*kgo.Client, error) {
	opts, err := franzOptions(a, more...)
	if err != nil {
		return nil, err
	}
	return kgo.NewClient(opts...)
}

func loadTLS(c *troupe.TLSConfig) (_ *tls.Config, err error) {
	cfg := &tls.Config{ServerName: c.ServerName, InsecureSkipVerify: c.InsecureSkipVerify}
	if c.CAFile != "" {
		cfg.RootCAs, err = keyfile.File{Key: "tls.ca_file", Path: c.CAFile}.Authorities()
	}
	if c.CertFile != "" {
		cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			cert, certErr := keyfile.File{Key: "tls.cert_file", Path: c.CertFile}.Text()
			key, keyErr := keyfile.File{Key: "tls.key_file", Path: c.KeyFile}.Text()
			pair, err := tls.X509KeyPair(cert, key)
			return &pair, cmp.Or(certErr, keyErr, err)
		}
	}
	return cfg, err
}

// mechanism lends franz-go one of Troupe's SASL mechanisms, with its source of credentials.
type mechanism struct{ troupe *wire.Mechanism }

func (m mechanism) Name() string { return m.troupe.Name }

func (m mechanism) Authenticate(ctx context.Context, addr string) (franzsasl.Session, []byte, error) {
	host, _, _ := net.SplitHostPort(addr) // it has just been dialled
	talk, err := m.troupe.Start(ctx, host)
	return &conversation{Conversation: talk, sent: 1}, talk.First, err
}

type conversation struct {
	wire.Conversation
	sent int
}

func (c *conversation) Challenge(answer []byte) (done bool, next []byte, err error) {
	if c.Next != nil {
		next, err = c.Next(answer)
	}
	c.sent++
	return next == nil || c.sent == c.Unanswered, next, err
}
