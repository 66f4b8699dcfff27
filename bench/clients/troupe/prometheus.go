package main

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/bench/internal/child"
	"github.com/troupe-go/troupe/telemetry/prom"
)

// scraped is the "each" task under a Monitor, scraped far more often than Prometheus would.
func scraped(ctx context.Context, job child.Job, tally *child.Tally) error {
	cfg, registry := configFor(job), prometheus.NewRegistry()
	cfg.Monitor = new(troupe.Monitor)
	registry.MustRegister(prom.NewCollector(cfg.Monitor))
	metrics := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	consumer, err := troupe.Start(ctx, cfg, each(tally, job.Header))
	if err != nil {
		return err
	}
	for tick := time.Tick(time.Second); ; {
		page := httptest.NewRecorder()
		metrics.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		if ctx.Err() == nil && !strings.Contains(page.Body.String(), "troupe_consumer_up") {
			return errors.New("a scrape lacks the consumer: " + page.Body.String())
		}
		select {
		case <-tick:
		case <-consumer.Done():
			return consumer.Wait()
		}
	}
}
