package main

import (
	"io"
	"net/http"
	"path"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/troupetest"
)

const (
	tenants = 8
	broken  = "tenant-3"
	latency = 50 * time.Millisecond
)

type request struct {
	at           time.Time
	tenant, body string
	status       int
}

// downstream refuses the broken tenant until it is mended, and everyone while it has a failure status.
type downstream struct {
	failure  atomic.Int32
	mended   atomic.Bool
	requests rig.Log[request]
}

func (d *downstream) RoundTrip(req *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(req.Body)
	r := request{time.Now(), path.Base(req.URL.Path), string(body), http.StatusOK}
	if failure := d.failure.Load(); failure != 0 {
		r.status = int(failure)
	} else if r.tenant == broken && !d.mended.Load() {
		r.status = http.StatusInternalServerError
	}
	d.requests.Add(r)
	time.Sleep(latency)
	return &http.Response{StatusCode: r.status, Status: http.StatusText(r.status), Header: http.Header{"Retry-After": {"7"}}, Body: http.NoBody}, err
}

func (d *downstream) since(t time.Time) []request {
	return slices.DeleteFunc(slices.Clone(d.requests.All()), func(r request) bool { return r.at.Before(t) })
}

func (d *downstream) delivered(tenant string) (bodies []string) {
	for _, r := range d.requests.All() {
		if r.tenant == tenant && r.status == http.StatusOK {
			bodies = append(bodies, r.body)
		}
	}
	return bodies
}

func (d *downstream) sender() sender { return sender{&http.Client{Transport: d}, "http://hooks.test"} }

func tenant(n int) string { return "tenant-" + strconv.Itoa(n) }

func TestAnOutageOfAMinuteCostsNoTenantItsOrderOrItsTime(t *testing.T) {
	for _, partitions := range []int32{1, 3} {
		t.Run(strconv.Itoa(int(partitions))+" partitions", func(t *testing.T) {
			troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) { outageOfAMinute(t, k, partitions) })
		})
	}
}

func outageOfAMinute(t *testing.T, k *troupetest.Cluster, partitions int32) {
	k.CreateTopic(troupetest.DefaultTopic, partitions)
	d := new(downstream)
	c := k.Start(configure(troupe.Config{Logger: zap.NewNop()}), troupe.Each(d.sender().deliver))
	var sent []string
	traffic := func(seconds int) {
		for range seconds {
			body := strconv.Itoa(len(sent))
			sent = append(sent, body)
			for n := range tenants {
				k.Send(troupe.To(troupetest.DefaultTopic), troupe.Message{Key: []byte(tenant(n)), Value: []byte(body)})
			}
			time.Sleep(time.Second)
		}
	}

	traffic(20)
	rig.Equal(t, "keys parked by the broken tenant", len(c.Parked()), 1)
	rig.Equal(t, "what a healthy tenant has", d.delivered(tenant(0)), sent)
	rig.Equal(t, "outages before the outage", len(troupetest.Events[telemetry.OutageBegan](c)), 0)

	d.failure.Store(http.StatusBadGateway)
	traffic(1)
	opened := time.Now()
	rig.Equal(t, "the breaker is open", c.Snapshot().Flow.Outage.Breaker, true)
	traffic(59)
	d.failure.Store(0)
	troupetest.WaitEvent[telemetry.OutageEnded](c)
	time.Sleep(10 * time.Second)

	after := d.since(opened)
	passed := slices.IndexFunc(after, func(r request) bool { return r.status == http.StatusOK })
	for i := range passed {
		if gap := after[i+1].at.Sub(after[i].at); gap < latency {
			t.Fatalf("request %d of the outage began %v after the one before, which was still running", i+1, gap)
		}
	}
	// From a second on, a backoff that doubles gives at most 8 probes with live records, and each is followed by a parked one.
	if passed > 16 {
		t.Fatalf("the downstream had %d requests in the outage", passed)
	}
	for n := range tenants {
		first := slices.IndexFunc(after, func(r request) bool { return r.tenant == tenant(n) && r.status == http.StatusOK })
		if tenant(n) != broken && (first < 0 || after[first].at.Sub(after[passed].at) > time.Second) {
			t.Fatalf("%s did not resume within a second of the probe that passed", tenant(n))
		}
	}
	rig.Equal(t, "keys that were ever parked", len(troupetest.Events[telemetry.KeyParked](c)), 1)
	rig.Equal(t, "outages", len(troupetest.Events[telemetry.OutageBegan](c)), 1)
	c.AssertDeadLetters()

	d.mended.Store(true)
	troupetest.WaitEvent[telemetry.KeyResumed](c)
	for n := range tenants {
		rig.Equal(t, tenant(n), d.delivered(tenant(n)), sent)
	}
}

func TestTooManyRequestsStopsEveryTenantForAsLongAsItSays(t *testing.T) {
	troupetest.Run(t, func(t *testing.T, _ *troupetest.Cluster) {
		d := new(downstream)
		d.failure.Store(http.StatusTooManyRequests)
		got := troupetest.VerdictOf(d.sender().deliver(t.Context(), troupe.Record{Key: []byte(tenant(0)), Value: []byte("0")}))
		rig.Equal(t, "the verdict", got.Kind, troupetest.Outage)
		rig.Equal(t, "the wait", got.Wait, 7*time.Second)
	})
}
