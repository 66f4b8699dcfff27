// Command webhooks posts each record to URL/TENANT, where the tenant is the record's key. A tenant that is broken waits
// in order while the others go on, and while the whole downstream is down it gets only probes.
//
//	go run ./examples/webhooks -broker localhost:9092 -topic events -url http://localhost:8080/hooks
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/examples/internal/example"
)

func main() {
	base := flag.String("url", "http://localhost:8080/hooks", "where to post; the tenant's name is appended")
	example.Main("webhooks", func(ctx context.Context, cfg troupe.Config) error {
		s := sender{&http.Client{Timeout: 10 * time.Second}, *base}
		return troupe.Run(ctx, configure(cfg), troupe.Each(s.deliver))
	})
}

func configure(cfg troupe.Config) troupe.Config {
	cfg.Concurrency = 8
	cfg.Failure.Then = troupe.Park
	cfg.Failure.Breaker = 4 // more tenants than break at once, and fewer than have traffic
	return cfg
}

type sender struct {
	client *http.Client
	base   string
}

func (s sender) deliver(ctx context.Context, r troupe.Record) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.base+"/"+url.PathEscape(string(r.Key)), bytes.NewReader(r.Value))
	if err != nil {
		return troupe.Terminal(errors.New("-url is not a URL"))
	}
	resp, err := s.client.Do(req)
	if failure := new(url.Error); errors.As(err, &failure) {
		return failure.Err // without the URL, which would put the key in the log
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 64<<10) // so that the connection is used again
	switch {
	case resp.StatusCode == http.StatusTooManyRequests: // the quota is one for all tenants
		return troupe.Outage(retryAfter(resp), errors.New(resp.Status))
	case resp.StatusCode >= http.StatusMultipleChoices:
		return errors.New(resp.Status) // one tenant failing like this is parked, and four in a row are an outage
	}
	return nil
}

// retryAfter returns zero, which is a growing backoff, unless the header has a number of seconds.
func retryAfter(resp *http.Response) time.Duration {
	seconds, err := strconv.Atoi(resp.Header.Get("Retry-After"))
	if err != nil || seconds < 0 || seconds > math.MaxInt32 {
		return 0
	}
	return time.Duration(seconds) * time.Second
}
