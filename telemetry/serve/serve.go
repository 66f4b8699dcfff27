// Package serve serves the metrics, health probes and dashboard of a [troupe.Monitor] over HTTP:
//
//	cfg.Monitor = new(troupe.Monitor)
//	endpoints := serve.Handler(ctx, cfg.Monitor, serve.Options{})
//	go func() { log.Println(http.ListenAndServe("localhost:8080", endpoints)) }()
//	err := troupe.Run(ctx, cfg, handler)
//
// The paths are:
//
//   - /livez and /readyz: the probes of package health.
//   - /metrics: the monitor's metrics, and those of Prometheus's default registry.
//   - /troupe/: the dashboard. / redirects to it.
//   - /operator/: the commands of package operator. They are refused until you set [Options.Authorize].
//
// The other paths have no access control, so use an internal port. In a [troupe.App], run [Task] in place of
// [Handler].
package serve

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/telemetry/dashboard"
	"github.com/troupe-go/troupe/telemetry/health"
	"github.com/troupe-go/troupe/telemetry/operator"
	"github.com/troupe-go/troupe/telemetry/prom"
)

const (
	headerTimeout = 10 * time.Second
	// shutdownGrace is how long requests that are under way have to finish.
	shutdownGrace = time.Second
)

// Options is what the endpoints need of the application. The zero value serves all but the operator's commands.
type Options struct {
	Health health.Options
	// Authorize guards /operator/, as for [operator.Handler]. If it is nil, every command is refused.
	// The other paths have no access control, and show names and the text of errors.
	Authorize func(*http.Request) error
}

// Handler returns a mux with the endpoints, to which the application may add its own. Until ctx ends it samples the
// monitor for the dashboard.
func Handler(ctx context.Context, m *troupe.Monitor, o Options) *http.ServeMux {
	own := prometheus.NewRegistry()
	own.MustRegister(prom.NewCollector(m))
	mux := http.NewServeMux()
	// An application that has registered the collector too makes duplicates, which are then left out.
	mux.Handle("/metrics", promhttp.HandlerFor(prometheus.Gatherers{own, prometheus.DefaultGatherer}, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}))
	mux.Handle("/livez", health.Liveness(m, o.Health))
	mux.Handle("/readyz", health.Readiness(m, o.Health))
	mux.Handle("/troupe/", dashboard.Handler(ctx, m, o.Health))
	mux.Handle("/operator/", operator.Handler(m, o.Authorize))
	mux.Handle("GET /{$}", http.RedirectHandler("/troupe/", http.StatusFound))
	return mux
}

// Task returns a function that serves [Handler] on a TCP address until its context ends. Give it to [troupe.App.Go]
// before any other task, so that the probes answer until all else has stopped.
func Task(addr string, m *troupe.Monitor, o Options) func(context.Context) error {
	return func(ctx context.Context) error {
		listener, err := net.Listen("tcp", addr)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		server := &http.Server{Handler: Handler(ctx, m, o), ReadHeaderTimeout: headerTimeout}
		defer server.Close()
		failed := make(chan error, 1)
		go func() { failed <- server.Serve(listener) }()
		select {
		case err := <-failed:
			return err
		case <-ctx.Done():
		}
		grace, cancelGrace := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
		defer cancelGrace()
		_ = server.Shutdown(grace) // Close cuts off the requests that remain
		if err := <-failed; !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	}
}
