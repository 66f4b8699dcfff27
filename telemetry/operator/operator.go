// Package operator lets a person steer running consumers over HTTP: pause and resume partitions, give up on a failing
// record, deal with parked keys, and change limits. Mount [Handler] with your own access check:
//
//	cfg.Monitor = new(troupe.Monitor)
//	mux.Handle("/operator/", operator.Handler(cfg.Monitor, authorize))
//
// A POST to /operator/pause with topic=orders then pauses that topic in this process. docs/observability.md lists the
// commands.
package operator

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"path"
	"slices"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/telemetry/internal/web"
)

// Handler serves POST to paths that end in /pause, /resume, /release, /try and /limit, and GET
// to /parked, for the monitor's consumers. docs/observability.md lists their parameters.
//
// authorize is the application's own check, and sees each request first; an error
// refuses it with 403. Its text is not sent. If it is nil, every request is refused.
// So is any that a browser makes for another site's page.
func Handler(m *troupe.Monitor, authorize func(*http.Request) error) http.Handler {
	sameOrigin := http.NewCrossOriginProtection()
	serve := func(w http.ResponseWriter, r *http.Request) error {
		verb, method := path.Base(r.URL.Path), http.MethodPost
		if verb == "parked" {
			method = http.MethodGet
		}
		w.Header().Set("Allow", method)
		switch {
		case r.Method != method:
			return refuse(http.StatusMethodNotAllowed, "use "+method)
		case sameOrigin.Check(r) != nil:
			return refuse(http.StatusForbidden, "cross-site requests are refused")
		case authorize == nil:
			return refuse(http.StatusForbidden, "the application gave operator.Handler no authorisation check")
		case authorize(r) != nil:
			return refuse(http.StatusForbidden, "not authorised")
		}
		o, err := parse(verb, r)
		if err != nil {
			return err
		}
		if verb == "parked" {
			return o.listParked(w, m)
		}
		done, err := o.execute(r.Context(), m)
		if err == nil {
			web.JSON(w, http.StatusOK, map[string]string{"done": done})
		}
		return err
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		err := serve(w, r)
		if err == nil {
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

func (o command) execute(ctx context.Context, m *troupe.Monitor) (done string, _ error) {
	matches, err := o.find(m)
	if err != nil {
		return "", err
	}
	if len(matches) > 1 {
		return "", refuse(http.StatusBadRequest, fmt.Sprintf("both %q and %q match; choose with consumer=", matches[0].name, matches[1].name))
	}
	c, name, partitions := matches[0].Consumer, matches[0].name, matches[0].partitions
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
		for _, pause := range c.Snapshot().Pauses {
			if slices.ContainsFunc(matches[0].partitions, pause.Covers) {
				return "", fmt.Errorf("%s has paused %v for the whole group; 'troupe groups resume' lifts that", pause.By, pause.Scope)
			}
		}
		return fmt.Sprintf("%s resumed %s", name, what), nil
	case "limit":
		return o.setLimits(c, name)
	case "try":
		return fmt.Sprintf("%s is trying the key that is parked in %s at offset %d", name, what, o.offset), c.TryParked(ctx, partitions[0], o.offset)
	}
	if o.all {
		done = fmt.Sprintf("%s released all records of the key that was parked in %s at offset %d, by %s", name, what, o.offset, o.action)
		return done, c.ReleaseParked(ctx, partitions[0], o.offset, o.action)
	}
	return fmt.Sprintf("%s is releasing %s at offset %d, by %s", name, what, o.offset, o.action), c.Release(ctx, partitions[0], o.offset, o.action)
}

func (o command) setLimits(c *troupe.Consumer, name string) (done string, err error) {
	if o.rateLimit != "" {
		err = c.SetRateLimit(o.rateLimit)
	}
	if err == nil && o.maxConcurrency >= 0 {
		err = c.SetMaxConcurrency(int(min(o.maxConcurrency, math.MaxInt32)))
	}
	if err != nil {
		return "", refuse(http.StatusBadRequest, err.Error())
	}
	flow := c.Snapshot().Flow
	return fmt.Sprintf("%s has a rate_limit of %.6g a second and a max_concurrency of %d, where 0 is no limit", name, flow.RateLimit, flow.MaxConcurrency), nil
}

// match is a running consumer that a command can mean, and those of its partitions that the command covers.
type match struct {
	*troupe.Consumer
	name       string
	showKeys   bool
	partitions []troupe.TopicPartition
}

// find returns at least one match, or else an error.
func (o command) find(m *troupe.Monitor) (matches []match, _ error) {
	for _, c := range m.Consumers() {
		s := c.Snapshot()
		found := match{Consumer: c, name: s.Name, showKeys: s.ShowKeys}
		for _, p := range s.Partitions {
			if o.covers(p.TopicPartition) {
				found.partitions = append(found.partitions, p.TopicPartition)
			}
		}
		if !s.Stopped && (o.consumer == "" || s.Name == o.consumer) && (o.topic == "" || len(found.partitions) > 0) {
			matches = append(matches, found)
		}
	}
	if matches == nil {
		return nil, refuse(http.StatusNotFound, "no running consumer in this process matches; the partition may be another member's")
	}
	return matches, nil
}
