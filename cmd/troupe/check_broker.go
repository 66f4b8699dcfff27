package main

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/auth"
	"github.com/troupe-go/troupe/telemetry"
)

// brokers tries the addresses at once, reports on them in order, and returns those that work.
func (c *checker) brokers(ctx context.Context, addrs []string, advertised bool) (working []string) {
	setting := "the address in brokers"
	if advertised {
		setting = "this broker's advertised.listeners, which is where the cluster sends its clients"
	}
	findings := make([][]finding, len(addrs))
	var probes sync.WaitGroup
	for i, addr := range addrs {
		probes.Go(func() {
			cfg := connection(c.app)
			cfg.Brokers = []string{addr}
			findings[i] = checkNetwork(ctx, cfg, setting)
			if allOK(findings[i]) {
				findings[i] = append(findings[i], checkProtocol(ctx, cfg)...)
			}
		})
	}
	probes.Wait()
	if ctx.Err() != nil {
		return nil
	}
	for i, addr := range addrs {
		c.report(findings[i]...)
		if allOK(findings[i]) {
			working = append(working, addr)
		}
	}
	return working
}

func allOK(findings []finding) bool {
	return !slices.ContainsFunc(findings, func(f finding) bool { return !f.OK })
}

// checkNetwork tries the steps that come before any of Kafka's protocol.
func checkNetwork(ctx context.Context, cfg troupe.Config, setting string) []finding {
	ctx, cancel := context.WithTimeout(ctx, cfg.RequestTimeout)
	defer cancel()
	addr := cfg.Brokers[0]
	host, _, _ := net.SplitHostPort(addr) // it has been validated
	ips, err := net.DefaultResolver.LookupHost(ctx, host)
	if err != nil {
		return []finding{failed("lookup", addr, err, "check DNS, and "+setting)}
	}
	lookup := passed("lookup", addr, strings.Join(ips, ", "))
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return []finding{lookup, failed("socket", addr, err, "check that the broker runs, that no firewall is between, and "+setting)}
	}
	_ = conn.Close()
	return []finding{lookup, passed("socket", addr, "connected")}
}

// checkProtocol tries TLS, the versions and SASL, in the order that a connection takes them. A broker tells its versions
// before it asks for credentials, so a first connection without any sets the first two steps apart from the third.
func checkProtocol(ctx context.Context, cfg troupe.Config) []finding {
	addr := cfg.Brokers[0]
	secured, authenticated := passed("tls", addr, "not configured, and not needed"), passed("sasl", addr, "not configured, and not needed")
	if cfg.TLS != nil {
		secured.Detail = "the certificate is trusted"
		if cfg.TLS.InsecureSkipVerify {
			secured.Detail = "encrypted, but the certificate is not verified (tls.insecure_skip_verify)"
		} else if auth.TLS(*cfg.TLS).AuthorityOnly() {
			secured.Detail = "the certificate's authority is trusted, and its host name is not checked (tls.verify)"
		}
	}
	if cfg.SASL != nil {
		authenticated.Detail = "authenticated with " + strings.ToUpper(cfg.SASL.Mechanism)
	}

	err := checkVersions(ctx, cfg)
	setup, isSetup := errors.AsType[*troupe.SetupError](err)
	switch {
	case errors.As(err, new(*troupe.VersionError)):
		return []finding{secured, failed("versions", addr, err, "")}
	case err != nil && (cfg.TLS != nil || isSetup && strings.Contains(setup.Fix, "tls")):
		return []finding{failed("tls", addr, err, "check the tls section, and that this is the broker's TLS port")}
	case err != nil:
		return []finding{failed("versions", addr, err, "check that this is the port of a Kafka broker")}
	}
	if err := tryConnect(ctx, cfg); err != nil {
		authenticated = failed("sasl", addr, err, "check the sasl section")
	}
	return []finding{secured, passed("versions", addr, "the broker serves those that Troupe needs"), authenticated}
}

// checkVersions returns nil once a socket has learnt the broker's versions.
func checkVersions(ctx context.Context, cfg troupe.Config) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var opened atomic.Bool
	cfg.SASL, cfg.Subscribers = nil, []func(telemetry.Event){func(e telemetry.Event) {
		if _, ok := e.(telemetry.Connected); ok {
			opened.Store(true)
			cancel()
		}
	}}
	if err := tryConnect(ctx, cfg); !opened.Load() {
		return err
	}
	return nil
}

func tryConnect(ctx context.Context, cfg troupe.Config) error {
	client, err := troupe.Connect(ctx, cfg)
	if err == nil {
		_ = client.Close(ctx) // it has sent nothing
	}
	return err
}
