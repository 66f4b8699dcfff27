package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/troupe-go/troupe/serde"
)

const (
	maxResponse = 16 << 20
	poolSize    = 16
)

var errClosed = errors.New("the registry client is closed")

// Client is a registry's connections and a cache of its schemas, which never
// change. It is safe for concurrent use.
type Client struct {
	cfg       Config
	transport *http.Transport
	servers   []*sr.Client
	// current is the index of the server to ask first.
	current atomic.Uint32

	// life bounds the lookups, which outlast the calls that start them.
	life    context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup

	mu       sync.Mutex
	lookups  map[scopedID]*lookup // under way, or successful
	versions map[sr.SubjectVersion]Schema
	// missing is the id that was last found not to exist.
	missing *scopedID
	// trouble is the last request's error, if it was an outage.
	trouble error
}

// New checks cfg. It does not reach the registry.
func New(cfg Config) (*Client, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	c := &Client{cfg: cfg.withDefaults(), lookups: map[scopedID]*lookup{}, versions: map[sr.SubjectVersion]Schema{}}
	c.transport = &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		TLSClientConfig:     cfg.TLS.Clone(),
		TLSHandshakeTimeout: c.cfg.Timeout,
		MaxIdleConnsPerHost: poolSize,
		MaxConnsPerHost:     poolSize,
	}
	pool := *cmp.Or(cfg.HTTPClient, &http.Client{Transport: c.transport})
	if pool.Transport == nil {
		pool.Transport = http.DefaultTransport
	}
	pool.Transport = limited{pool.Transport}
	if pool.CheckRedirect == nil {
		// A redirect would carry the credentials to any port of the host, with or without TLS.
		pool.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	}
	for _, raw := range cfg.URLs {
		u, _ := url.Parse(raw) // it is valid; this lowers the scheme's case
		server, err := sr.NewClient(sr.URLs(u.String()), sr.HTTPClient(&pool), sr.UserAgent("troupe"), sr.PreReq(c.addHeaders))
		if err != nil {
			return nil, err
		}
		c.servers = append(c.servers, server)
	}
	c.life, c.end = context.WithCancelCause(context.Background())
	return c, nil
}

// Close ends the lookups that are under way, and closes the connections.
func (c *Client) Close() {
	c.mu.Lock()
	c.end(errClosed)
	c.mu.Unlock()
	c.running.Wait()
	c.transport.CloseIdleConnections()
}

func (c *Client) addHeaders(req *http.Request) error {
	for name, values := range c.cfg.Headers {
		req.Header[http.CanonicalHeaderKey(name)] = slices.Clone(values)
	}
	req.Host = cmp.Or(req.Header.Get("Host"), req.Host) // net/http ignores that header
	if c.cfg.Username != "" {
		req.SetBasicAuth(c.cfg.Username, c.cfg.Password.Reveal())
	}
	if c.cfg.Token != nil {
		token, err := c.cfg.Token(req.Context())
		if err != nil {
			return fmt.Errorf("get a token: %w", err)
		}
		req.Header.Set("Authorization", "Bearer "+token)
	}
	return nil
}

// limited refuses a response that is larger than any schema.
type limited struct{ http.RoundTripper }

func (l limited) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := l.RoundTripper.RoundTrip(req)
	if err == nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxResponse)
	}
	return resp, err
}

// Error is an HTTP error from the registry, or from a proxy in front of it.
type Error struct {
	// Status is HTTP's, and Code the registry's own, such as 40401, or zero.
	Status, Code int
	Message      string
}

func (e *Error) Error() string {
	text := fmt.Sprintf("the schema registry answered %d %s", e.Status, http.StatusText(e.Status))
	if e.Code != 0 {
		text += fmt.Sprintf(" (%d: %.500q)", e.Code, e.Message)
	}
	switch {
	case e.Status == http.StatusUnauthorized, e.Status == http.StatusForbidden:
		text += "; check Username and Password, or Token"
	case e.Status >= http.StatusMultipleChoices && e.Status < http.StatusBadRequest:
		text += "; redirects are not followed, so check URLs"
	}
	return text
}

// refused reports whether err is the registry's answer, with that code.
func refused(err error, code *sr.Error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Code == code.Code
}

// ask makes a request, again and on the other servers if it meets an outage. An
// outage that outlasts the attempts is returned as serde.ErrUnavailable.
func ask[T any](ctx context.Context, c *Client, request func(context.Context, *sr.Client) (T, error)) (T, error) {
	for attempt := 1; ; attempt++ {
		at := c.current.Load()
		bounded, cancel := context.WithTimeout(ctx, c.cfg.Timeout)
		answer, err := request(bounded, c.servers[at])
		cancel()

		outage := err != nil
		if e, ok := errors.AsType[*sr.ResponseError](err); ok {
			err = &Error{e.StatusCode, e.ErrorCode, e.Message}
			outage = e.StatusCode >= 500 || e.StatusCode == http.StatusRequestTimeout || e.StatusCode == http.StatusTooManyRequests
		}
		c.mu.Lock()
		c.trouble = nil
		if outage {
			c.trouble = err
		}
		c.mu.Unlock()
		if !outage {
			return answer, err
		}
		c.current.CompareAndSwap(at, (at+1)%uint32(len(c.servers)))
		if attempt >= c.cfg.Attempts || c.cfg.Backoff.Wait(ctx, attempt) != nil {
			return answer, unavailable(err)
		}
	}
}

func unavailable(err error) error {
	if errors.Is(err, serde.ErrUnavailable) {
		return err
	}
	return fmt.Errorf("the schema registry is %w: %w", serde.ErrUnavailable, err)
}
