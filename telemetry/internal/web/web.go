// Package web is what the HTTP handlers under telemetry/ share.
package web

import (
	"encoding/json"
	"net/http"
)

// JSON answers with a value that no browser may cache, or take for a page.
func JSON[T any](w http.ResponseWriter, code int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(value) // it fails only if the reader has gone
}
