// Package dashboard serves a live, read-only web page about the consumers of a [troupe.Monitor]:
//
//	cfg.Monitor = new(troupe.Monitor)
//	mux.Handle("/troupe/", dashboard.Handler(ctx, cfg.Monitor, health.Options{}))
//
// The page shows the partitions with their lag and rate over time, the supervision trees, and recent failures and
// rebalances. It loads nothing from other sites. It shows no record's value or headers, and keys only if show_keys is
// set. [Handler] has no access control, so use an internal port.
package dashboard

import (
	"context"
	"embed"
	"net/http"
	"path"
	"strings"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/telemetry/health"
	"github.com/troupe-go/troupe/telemetry/internal/web"
)

//go:embed assets
var assets embed.FS

// policy allows no inline code, and with Trusted Types no string may become markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves the page. Mount it at any path that ends in a slash. Until ctx
// ends it samples the monitor, so that the page opens with the last five minutes.
//
// It has no access control of its own, and shows names and the text of errors.
func Handler(ctx context.Context, m *troupe.Monitor, o health.Options) http.Handler {
	past := new(history)
	go past.follow(ctx, m)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-cache")
		switch name := path.Base(r.URL.Path); {
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "the dashboard is read-only", http.StatusMethodNotAllowed)
		case r.URL.Path == "" || strings.HasSuffix(r.URL.Path, "/"):
			http.ServeFileFS(w, r, assets, "assets/page.html")
		case name == "state.json":
			web.JSON(w, http.StatusOK, view(r.Context(), m, o, past, queryOf(r.URL.Query())))
		default:
			http.ServeFileFS(w, r, assets, "assets/"+name)
		}
	})
}
