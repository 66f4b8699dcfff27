// Package operator lets a person pause and resume partitions, and release a held record, over HTTP.
package operator

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/telemetry/internal/web"
)

// Handler serves POST to paths that end in /pause, /resume and /release, for the
// monitor's consumers. docs/observability.md lists their parameters.
//
// authorize is the application's own check, and sees each request first; an error
// refuses it with 403. Its text is not sent. If it is nil, every request is refused.
// So is any that a browser makes for another site's page.
func Handler(m *troupe.Monitor, authorize func(*http.Request) error) http.Handler {
	sameOrigin := http.NewCrossOriginProtection()
	serve := func(r *http.Request) (string, error) {
		switch {
		case r.Method != http.MethodPost:
			return "", refuse(http.StatusMethodNotAllowed, "use POST")
		case sameOrigin.Check(r) != nil:
			return "", refuse(http.StatusForbidden, "cross-site requests are refused")
		case authorize == nil:
			return "", refuse(http.StatusForbidden, "the application gave operator.Handler no authorisation check")
		case authorize(r) != nil:
			return "", refuse(http.StatusForbidden, "not authorised")
		}
		o, err := parse(path.Base(r.URL.Path), r)
		if err != nil {
			return "", err
		}
		return o.execute(r, m)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Allow", http.MethodPost)
		done, err := serve(r)
		if err == nil {
			web.JSON(w, http.StatusOK, map[string]string{"done": done})
			return
		}
		code := http.StatusConflict // the consumer is not as the request supposed
		if refused, ok := errors.AsType[*refusal](err); ok {
			code = refused.code
		}
		web.JSON(w, code, map[string]string{"error": err.Error()})
	})
}

// refusal is a fault of the request itself.
type refusal struct {
	code int
	text string
}

func (r *refusal) Error() string { return r.text }

func refuse(code int, text string) error { return &refusal{code, text} }

func (o command) execute(r *http.Request, m *troupe.Monitor) (done string, _ error) {
	c, name, partitions, err := o.find(m)
	if err != nil {
		return "", err
	}
	what := "all partitions"
	switch {
	case o.topic == "":
		partitions = nil // which also covers those that it is assigned later
	case o.partition >= 0:
		what = partitions[0].String()
	default:
		what = "the partitions of " + o.topic
	}
	switch o.verb {
	case "pause":
		c.Pause(partitions...)
		return fmt.Sprintf("%s paused %s", name, what), nil
	case "resume":
		c.Resume(partitions...)
		return fmt.Sprintf("%s resumed %s", name, what), nil
	default:
		return fmt.Sprintf("%s is releasing %s at offset %d, by %s", name, what, o.offset, o.action), c.Release(r.Context(), partitions[0], o.offset, o.action)
	}
}

// find returns the one consumer that the order can mean, and its partitions that it covers.
func (o command) find(m *troupe.Monitor) (found *troupe.Consumer, name string, covered []troupe.TopicPartition, _ error) {
	for _, c := range m.Consumers() {
		s := c.Snapshot()
		var own []troupe.TopicPartition
		for _, p := range s.Partitions {
			if p.Topic == o.topic && slices.Contains([]int64{-1, int64(p.Partition)}, o.partition) {
				own = append(own, p.TopicPartition)
			}
		}
		if s.Stopped || o.consumer != "" && s.Name != o.consumer || o.topic != "" && len(own) == 0 {
			continue
		}
		if found != nil {
			return nil, "", nil, refuse(http.StatusBadRequest, fmt.Sprintf("both %q and %q match; choose with consumer=", name, s.Name))
		}
		found, name, covered = c, s.Name, own
	}
	if found == nil {
		return nil, "", nil, refuse(http.StatusNotFound, "no running consumer in this process matches; the partition may be another member's")
	}
	return found, name, covered, nil
}
