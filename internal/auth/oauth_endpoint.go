package auth

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/sync/semaphore"

	"github.com/troupe-go/troupe/internal/keyfile"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/sasl"
)

// tokenEndpoint gets tokens by the client credentials grant, and shares each among the connections.
type tokenEndpoint struct {
	grant       *clientcredentials.Config
	client      *http.Client
	authorities keyfile.File
	turn        *semaphore.Weighted // one request at a time
	latest      atomic.Pointer[cachedToken]
}

type cachedToken struct {
	value sasl.Secret
	// stale comes before any session on this token is renewed, so that a renewal always gets a newer one.
	stale time.Time
}

func newTokenEndpoint(p *schema.Problems, o sasl.OAuthConfig, allowPlaintext bool) *tokenEndpoint {
	if u, err := url.Parse(o.TokenURL); err != nil || u.Host == "" || u.User != nil || u.Scheme != "https" && u.Scheme != "http" {
		p.Add("sasl.oauth.token_url", "must be an https URL, with no user name or password in it")
	} else {
		p.Check(u.Scheme == "https" || allowPlaintext, "sasl.oauth.token_url", "would show the client secret to the network; use https, or set sasl.allow_plaintext")
	}
	p.Check(o.ClientID != "", "sasl.oauth.client_id", "is required with token_url")
	p.Check(!o.ClientSecret.IsZero(), "sasl.oauth.client_secret", "is required with token_url")
	p.Check(o.CAFile == "" || o.HTTPClient == nil, "sasl.oauth.ca_file", "cannot be combined with HTTPClient")
	e := &tokenEndpoint{
		grant:       &clientcredentials.Config{TokenURL: o.TokenURL, ClientID: o.ClientID, ClientSecret: o.ClientSecret.Reveal(), Scopes: o.Scopes},
		client:      o.HTTPClient,
		authorities: keyfile.File{Key: "sasl.oauth.ca_file", Path: o.CAFile},
		turn:        semaphore.NewWeighted(1),
	}
	// Left to guess, oauth2 answers an outage by trying the other style, whose refusal would be terminal.
	e.grant.AuthStyle = oauth2.AuthStyleInHeader
	if o.ClientSecretPost {
		e.grant.AuthStyle = oauth2.AuthStyleInParams
	}
	if o.Audience != "" {
		e.grant.EndpointParams = url.Values{"audience": {o.Audience}}
	}
	_, err := e.httpClient()
	keyfile.Report(p, err)
	return e
}

func (e *tokenEndpoint) httpClient() (_ *http.Client, err error) {
	if e.client != nil {
		return e.client, nil
	}
	security := new(tls.Config)
	if e.authorities.Path != "" {
		security.RootCAs, err = e.authorities.Authorities()
	}
	return &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: security, DisableKeepAlives: true},
		// A redirect would carry the client secret to wherever it points.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, err
}

func (e *tokenEndpoint) token(ctx context.Context) (sasl.Token, error) {
	if err := e.turn.Acquire(ctx, 1); err != nil {
		return sasl.Token{}, err
	}
	defer e.turn.Release(1)
	if known := e.latest.Load(); known != nil && time.Now().Before(known.stale) {
		return sasl.Token{Value: known.value}, nil
	}
	client, err := e.httpClient()
	if err != nil {
		return sasl.Token{}, err
	}
	asked := time.Now()
	token, err := e.grant.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if err != nil {
		return sasl.Token{}, explainEndpoint(err)
	}
	fresh := &cachedToken{value: sasl.NewSecret(token.AccessToken)}
	if !token.Expiry.IsZero() {
		fresh.stale = asked.Add(time.Until(token.Expiry) / 4 * 3)
	}
	e.latest.Store(fresh)
	return sasl.Token{Value: fresh.value}, nil
}

// forget drops a token that a broker refused.
func (e *tokenEndpoint) forget(token sasl.Secret) {
	if known := e.latest.Load(); known != nil && known.value == token {
		e.latest.CompareAndSwap(known, nil)
	}
}

var standardError = regexp.MustCompile(`^(invalid|unauthorized|unsupported|access)_(request|client|grant|grant_type|scope|denied)$`)

// explainEndpoint leaves out the response's body and the URL, since either may hold a secret.
func explainEndpoint(err error) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status := refusal.Response.StatusCode
		said := fmt.Sprintf("the token endpoint answered HTTP %d", status)
		if standardError.MatchString(refusal.ErrorCode) {
			said += ", " + refusal.ErrorCode
		}
		switch {
		case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout:
			return errors.New(said)
		case refusal.ErrorCode != "", status == http.StatusUnauthorized, status == http.StatusForbidden:
			return wire.Rejected(said, "check client_id, client_secret, client_secret_post and scopes under sasl.oauth")
		}
		return unusable(said, "sasl.oauth.token_url")
	}
	failure, ok := errors.AsType[*url.Error](err)
	switch {
	case !ok:
		return errors.New("the token endpoint's answer holds no access token; check sasl.oauth.token_url")
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return &kafka.SetupError{Problem: "the token endpoint's certificate is not trusted: " + failure.Err.Error(), Fix: "check sasl.oauth.ca_file", Err: failure.Err}
	}
	return fmt.Errorf("the token endpoint is out of reach: %w", failure.Err)
}
