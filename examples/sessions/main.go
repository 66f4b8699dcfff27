// Command sessions keeps each customer's total, and sends it to the topic sessions once the customer has been idle.
// Any instance answers for any customer. Stop one, or kill it, and the other takes its customers over.
//
//	troupe dev --topic orders:4 --topic sessions &
//	go run ./examples/sessions -listen 127.0.0.1:8081 &
//	go run ./examples/sessions -listen 127.0.0.1:8082 &
//	echo 'ann:{"cents":250}' | troupe -b localhost:9092 produce orders -K :
//	curl 127.0.0.1:8081/sessions/ann 127.0.0.1:8082/sessions/ann
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/examples/internal/example"
	"github.com/troupe-go/troupe/keyed"
	"github.com/troupe-go/troupe/serde"
)

type order struct {
	Cents int64 `json:"cents"`
}

type session struct {
	Orders int   `json:"orders"`
	Cents  int64 `json:"cents"`
}

func main() {
	listen := flag.String("listen", "127.0.0.1:8081", "where to serve, which the other instances must be able to reach")
	idle := flag.Duration("idle", time.Minute, "how long after its last order a session is closed")
	example.Main("sessions", func(ctx context.Context, cfg troupe.Config) error {
		listener, err := net.Listen("tcp", *listen)
		if err != nil {
			return err
		}
		sessions := newSessions(*idle)
		server := &http.Server{Handler: queries(sessions, http.DefaultTransport), ReadHeaderTimeout: 5 * time.Second}
		defer server.Close()
		go func() { _ = server.Serve(listener) }() // it ends with Close
		cfg.Membership.Advertise = listener.Addr().String()
		return troupe.Run(ctx, cfg, sessions.Handler())
	})
}

func newSessions(idle time.Duration) *keyed.Actors[session] {
	return keyed.New("sessions", serde.JSON[session](), keyed.Actor[session]{
		Record: keyed.Typed(serde.JSON[order](), func(_ context.Context, k *keyed.Key[session], r serde.Record[order]) error {
			k.State.Orders++
			k.State.Cents += r.Value.Cents
			k.SetTimer("idle", r.Timestamp.Add(idle)) // by the record's time, so that a backlog gives the same sessions
			return nil
		}),
		Timer: func(_ context.Context, k *keyed.Key[session], _ string) error {
			closed, err := json.Marshal(k.State)
			if err != nil {
				return err
			}
			k.Delete()
			return k.Emit(troupe.To("sessions"), troupe.Message{Key: k.Key, Value: closed})
		},
	})
}

// forwarded marks a request that another instance has passed on. Around a rebalance, two may each name the other.
const forwarded = "Sessions-Forwarded"

func queries(sessions *keyed.Actors[session], peers http.RoundTripper) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /sessions/{customer}", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second) // Get waits for a restore
		defer cancel()
		s, found, err := sessions.Get(ctx, []byte(r.PathValue("customer")))
		elsewhere, _ := errors.AsType[*keyed.ElsewhereError](err)
		switch {
		case elsewhere != nil && elsewhere.Address != "" && r.Header.Get(forwarded) == "":
			proxy := httputil.ReverseProxy{Transport: peers, ErrorHandler: unavailable, Rewrite: func(p *httputil.ProxyRequest) {
				p.SetURL(&url.URL{Scheme: "http", Host: elsewhere.Address})
				p.Out.Header.Set(forwarded, "1")
			}}
			proxy.ServeHTTP(w, r.WithContext(ctx))
		case err != nil:
			unavailable(w, r, err)
		case !found:
			http.Error(w, "that customer has no open session", http.StatusNotFound)
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(s) // it fails only if the client has gone
		}
	})
	return mux
}

func unavailable(w http.ResponseWriter, _ *http.Request, err error) {
	w.Header().Set("Retry-After", "1")
	http.Error(w, err.Error(), http.StatusServiceUnavailable)
}
