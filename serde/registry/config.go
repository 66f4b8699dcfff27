package registry

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/troupe-go/troupe"
)

// Config says how to reach a registry. A zero field means its default.
type Config struct {
	// URLs are the servers of one registry. A failure moves on to the next.
	URLs []string
	// Username and Password are for HTTP basic authentication.
	Username string
	Password troupe.Secret
	// Token, in their place, gives the bearer token of each request.
	Token func(ctx context.Context) (string, error)
	// TLS sets the roots and the client certificate for https URLs.
	TLS *tls.Config
	// Headers are added to each request, such as those that a gateway needs.
	Headers http.Header
	// HTTPClient makes the requests, in place of a pool of the Client's own. It follows
	// redirects only if it has a CheckRedirect, and Close leaves its connections open.
	HTTPClient *http.Client
	// Timeout bounds one request. The default is 5s.
	Timeout time.Duration
	// Attempts is how often a request is made during an outage, Backoff apart, before its
	// caller hears of it. The defaults are 3 (but one for each URL), and 100ms to 2s.
	Attempts int
	Backoff  troupe.Backoff
	// Wait is how long a handler's call waits for a schema. The lookup then goes on
	// alone, and the record is retried. Keep it below handler_timeout, which would
	// spend one of the record's attempts. The default is 1s.
	Wait time.Duration
}

// What HTTP allows in a header (RFC 9110, section 5).
var (
	headerName  = regexp.MustCompile("^[-0-9A-Za-z!#$%&'*+.^_`|~]+$")
	headerValue = regexp.MustCompile(`^[^\x00-\x08\x0a-\x1f\x7f]*$`)
)

func (c Config) withDefaults() Config {
	c.Headers = c.Headers.Clone()
	c.Timeout = cmp.Or(c.Timeout, 5*time.Second)
	c.Attempts = cmp.Or(c.Attempts, max(3, len(c.URLs)))
	c.Backoff.Min = cmp.Or(c.Backoff.Min, 100*time.Millisecond)
	c.Backoff.Max = cmp.Or(c.Backoff.Max, max(c.Backoff.Min, 2*time.Second))
	c.Wait = cmp.Or(c.Wait, time.Second)
	return c
}

func (c Config) validate() error {
	var faults []error
	check := func(ok bool, format string, args ...any) {
		if !ok {
			faults = append(faults, fmt.Errorf("registry.Config: "+format, args...))
		}
	}
	check(len(c.URLs) > 0, "URLs is required, such as http://localhost:8081")
	for i, raw := range c.URLs {
		// The entry is not repeated, since it may carry a password.
		u, err := url.Parse(raw)
		valid := err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
		check(valid, "entry %d of URLs is not a URL such as http://localhost:8081", i+1)
		check(!valid || c.TLS == nil || u.Scheme == "https", "TLS is set, but entry %d of URLs is not https", i+1)
	}
	check(c.Token == nil || c.Username == "", "set Username or Token, not both")
	check(c.Password.Reveal() == "" || c.Username != "", "Password needs a Username")
	check(c.TLS == nil || c.HTTPClient == nil, "set TLS or HTTPClient, not both; an HTTPClient's transport has its own TLS settings")
	for name, values := range c.Headers {
		// A malformed name is not repeated, since it may be a whole header with a secret in it.
		named := headerName.MatchString(name)
		check(named, "a name in Headers is empty, or has a character such as a space or a colon")
		check(!named || headerValue.MatchString(strings.Join(values, "")), "the header %s has a control character, such as a line break", name)
		check(!strings.EqualFold(name, "Authorization") || c.Username == "" && c.Token == nil, "set the header Authorization, or Username or Token, not both")
	}
	check(min(c.Timeout, c.Wait, time.Duration(c.Attempts)) >= 0, "Timeout, Wait and Attempts cannot be negative")
	return errors.Join(faults...)
}
