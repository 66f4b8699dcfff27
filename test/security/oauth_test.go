package security_test

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

func bearer(oauth troupe.OAuthConfig) *troupe.SASLConfig {
	return &troupe.SASLConfig{Mechanism: "OAUTHBEARER", OAuth: oauth}
}

// tokenEndpoint serves the client credentials grant over TLS. issue returns a
// token and its life in seconds, or no token for an outage.
func tokenEndpoint(t *testing.T, issue func() (string, int)) troupe.OAuthConfig {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		id, secret, _ := req.BasicAuth()
		if req.URL.Path == "/form" {
			id, secret = req.FormValue("client_id"), req.FormValue("client_secret")
		}
		if id != "billing" || secret != password {
			w.WriteHeader(http.StatusUnauthorized)
			_ = json.NewEncoder(w).Encode(map[string]string{"error": "invalid_client", "error_description": secret})
			return
		}
		if got := []string{req.FormValue("grant_type"), req.FormValue("scope"), req.FormValue("audience")}; !slices.Equal(got, []string{"client_credentials", "read write", "kafka"}) {
			t.Errorf("the endpoint was asked for %q", got)
		}
		if token, life := issue(); token != "" {
			_ = json.NewEncoder(w).Encode(map[string]any{"access_token": token, "token_type": "Bearer", "expires_in": life})
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	server.TLS, server.Config.ErrorLog = ca.Server("127.0.0.1"), log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return troupe.OAuthConfig{
		TokenURL: server.URL + "/token?key=" + mark, CAFile: file(t, ca.Cert),
		ClientID: "billing", ClientSecret: troupe.NewSecret(password), Scopes: []string{"read", "write"}, Audience: "kafka",
	}
}

// acceptsTokens refuses a token with "bad" in it, as Kafka does: by a challenge, and then an error.
func acceptsTokens(t *testing.T, seen *rig.Log[string]) *rig.Rig {
	return judgedBy(t, "OAUTHBEARER", func(message []byte, resp *kmsg.SASLAuthenticateResponse) {
		switch seen.Add(string(message)); {
		case string(message) == "\x01":
			deny(resp, "invalid_token")
		case strings.Contains(string(message), "bad"):
			resp.SASLAuthBytes = []byte(`{"status":"invalid_token"}`)
		}
	})
}

func TestATokenIsSentWithItsExtensions(t *testing.T) {
	t.Parallel()
	var seen rig.Log[string]
	r := acceptsTokens(t, &seen)
	token, both := troupe.NewSecret(mark), map[string]string{"logicalCluster": "lkc-1", "identityPoolId": "pool-1"}
	for _, oauth := range []troupe.OAuthConfig{
		{Token: token, Extensions: both},
		{TokenFile: file(t, "\ufeff"+mark+"\r\n"), Extensions: both},
		{
			Provider:   constant(troupe.Token{Value: token, Extensions: map[string]string{"identityPoolId": "pool-1"}}),
			Extensions: map[string]string{"logicalCluster": "lkc-1", "identityPoolId": "overridden"},
		},
	} {
		reads(r, secured(r, trusting(t), bearer(oauth)))
	}
	rig.Equal(t, "the messages", slices.Compact(slices.Clone(seen.All())), []string{"n,,\x01auth=Bearer " + mark + "\x01identityPoolId=pool-1\x01logicalCluster=lkc-1\x01\x01"})
	rig.Is(t, refused(r, secured(r, trusting(t), bearer(troupe.OAuthConfig{Token: troupe.NewSecret("bad" + mark)})), "invalid_token"), troupe.ErrCredentials)
	_ = refused(r, secured(r, trusting(t), bearer(troupe.OAuthConfig{Provider: constant(troupe.Token{})})), "not a bearer token")
}

func TestConnectionsShareATokenUntilABrokerRefusesIt(t *testing.T) {
	t.Parallel()
	t.Run("by a challenge", func(t *testing.T) { replacesARevokedToken(t, false) })
	t.Run("outright", func(t *testing.T) { replacesARevokedToken(t, true) })
}

func replacesARevokedToken(t *testing.T, outright bool) {
	var revoked atomic.Bool
	r := judgedBy(t, "OAUTHBEARER", func(message []byte, resp *kmsg.SASLAuthenticateResponse) {
		refused := revoked.Load() && strings.Contains(string(message), mark+"1")
		if string(message) == "\x01" || refused && outright {
			deny(resp, "invalid_token")
		} else if refused {
			resp.SASLAuthBytes = []byte(`{"status":"invalid_token"}`)
		}
	})
	var issued atomic.Int32
	cfg := secured(r, trusting(t), bearer(tokenEndpoint(t, func() (string, int) { return mark + strconv.Itoa(int(issued.Add(1))), 3600 })))
	sockets := &rig.Sockets{Through: r.Dial}
	cfg.Dialer = sockets.Dial
	m, sink := start(r, cfg)
	sink.Exactly(t, 2, 10)
	rig.Await[telemetry.Authenticated](m, 3)
	rig.Equal(t, "tokens issued", issued.Load(), 1)

	revoked.Store(true)
	sockets.Cut()
	r.Feed(10)
	sink.Exactly(t, 2, 20)
	rig.Equal(t, "tokens issued", issued.Load(), 2)
}

func TestOnlyATokenEndpointsRefusalIsTerminal(t *testing.T) {
	t.Parallel()
	r := acceptsTokens(t, new(rig.Log[string]))
	var asked atomic.Int32
	oauth := tokenEndpoint(t, func() (string, int) {
		if asked.Add(1) <= 2 {
			return "", 0
		}
		return mark, 3600
	})
	reads(r, secured(r, trusting(t), bearer(oauth))).AwaitFailure("HTTP 503")

	form := oauth
	form.TokenURL, form.ClientSecretPost = strings.Replace(oauth.TokenURL, "/token", "/form", 1), true
	reads(r, secured(r, trusting(t), bearer(form)))

	wrong := oauth
	wrong.ClientSecret = troupe.NewSecret("wrong-" + mark)
	rig.Is(t, refused(r, secured(r, trusting(t), bearer(wrong)), "HTTP 401", "invalid_client", "client_secret"), troupe.ErrCredentials)
	oauth.CAFile = ""
	_ = refused(r, secured(r, trusting(t), bearer(oauth)), "not trusted", "sasl.oauth.ca_file")
}
