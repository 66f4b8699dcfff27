// Command observed is a consumer with all that its operators need. A record whose
// value is "poison" holds its partition, unless -fixed is given, so docs/runbook.md can be tried on it.
//
//	OPERATOR_TOKEN=secret go run ./examples/observed -broker localhost:9092 -topic orders -group billing
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/examples/internal/example"
	"github.com/troupe-go/troupe/telemetry/dashboard"
	"github.com/troupe-go/troupe/telemetry/health"
	"github.com/troupe-go/troupe/telemetry/operator"
	"github.com/troupe-go/troupe/telemetry/prom"
	"github.com/troupe-go/troupe/telemetry/tracing"
)

var (
	listen = flag.String("listen", "127.0.0.1:8080", "where to serve the dashboard, the metrics, the probes and the operator's handler")
	fixed  = flag.Bool("fixed", false, "handle poison records too")
)

func main() { example.Main("observed", run) }

func run(ctx context.Context, cfg troupe.Config) error {
	monitor := new(troupe.Monitor)
	cfg.Monitor = monitor
	prometheus.MustRegister(prom.NewCollector(monitor))

	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.Handler())
	mux.Handle("/livez", health.Liveness(monitor, health.Options{}))
	mux.Handle("/readyz", health.Readiness(monitor, health.Options{}))
	mux.Handle("/troupe/", dashboard.Handler(ctx, monitor, health.Options{}))
	mux.Handle("/operator/", operator.Handler(monitor, example.Authorize))

	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer server.Close()
	go func() { _ = server.Serve(listener) }() // it ends with Close
	fmt.Printf("the dashboard is at http://%s/troupe/\n", listener.Addr())

	// Spans go to OpenTelemetry's global provider, once the application has set one.
	tracer := tracing.New(tracing.Options{})
	return troupe.Run(ctx, cfg, troupe.Each(bill).With(tracer.Handle))
}

func bill(_ context.Context, r troupe.Record) error {
	if string(r.Value) == "poison" && !*fixed {
		return errors.New("the order has no currency")
	}
	_, err := fmt.Printf("billed %d/%d\n", r.Partition, r.Offset)
	return err
}
