package health

import (
	"net/http"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/telemetry/internal/web"
)

// Liveness answers with the [Report] as JSON. The status is 503 once a consumer or an application
// has stopped with an error and will not be restarted, which is the one thing that a new process may mend.
func Liveness(m *troupe.Monitor, o Options) http.Handler {
	return probe(m, o, func(r Report) bool { return r.Live })
}

// Readiness answers with the [Report] as JSON. The status is 503 until every consumer
// has had its first assignment, after one has failed, and while the options' demands are not met.
func Readiness(m *troupe.Monitor, o Options) http.Handler {
	return probe(m, o, func(r Report) bool { return r.Ready })
}

func probe(m *troupe.Monitor, o Options, passes func(Report) bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		report, code := o.Check(m), http.StatusOK
		if !passes(report) {
			code = http.StatusServiceUnavailable
		}
		web.JSON(w, code, report)
	})
}
