package observe_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/telemetry/dashboard"
	"github.com/troupe-go/troupe/telemetry/health"
	"github.com/troupe-go/troupe/telemetry/operator"
)

// park has each key parked in partition 0 with three records, and not tried again for a day.
func (p *process) park(cause error, keys ...string) *rig.Member {
	for range 3 {
		for _, key := range keys {
			p.Produce(&kgo.Record{Topic: p.Topic, Key: []byte(key)})
		}
	}
	p.cfg.Failure = troupe.FailureConfig{Then: troupe.Park, Attempts: 1, Backoff: troupe.Backoff{Min: 48 * time.Hour, Max: 48 * time.Hour}}
	m := p.run(troupe.Each(func(_ context.Context, r troupe.Record) error {
		if r.Key != nil {
			return cause
		}
		return nil
	}))
	m.CatchUp()
	return m
}

type parkedKeys struct {
	Keys, Records int
	Oldest        []struct {
		telemetry.ParkedKey
		Age time.Duration `json:"age_ns"`
	}
}

func TestParkedKeysAreCountedEverywhereAndNamedOnlyWithShowKeys(t *testing.T) {
	for _, show := range []bool{false, true} {
		t.Run(fmt.Sprint(show), func(t *testing.T) {
			virtual(t, 2, 0, func(t *testing.T, p *process) {
				p.cfg.ShowKeys = show
				board, h := dashboard.Handler(t.Context(), p.monitor, health.Options{}), operator.Handler(p.monitor, allow)
				var keys []string
				for n := range 12 {
					keys = append(keys, fmt.Sprint("tenant-", n))
				}
				m := p.park(errBoom, keys...)
				time.Sleep(time.Until(m.Parked()[0].Since.Add(time.Minute)))
				const labels = `{client="G",group="G",partition="0",topic="T"} `
				contains(t, p.scrape(), "parked_keys"+labels+"12\n", "parked_records"+labels+"36\n", "parked_seconds"+labels+"60\n")
				lacks(t, p.scrape(), "tenant-", `parked_keys{client="G",group="G",partition="1"`)

				_, page := get[struct {
					Parked   parkedKeys
					Matching int
				}](t, board, "/state.json?filter=parked")
				shown := page.Parked
				rig.Equal(t, "partitions, keys, records, listed", []int{page.Matching, shown.Keys, shown.Records, len(shown.Oldest)}, []int{1, 12, 36, 10})
				rig.Equal(t, "the oldest", fmt.Sprint(shown.Oldest[0].Age, " ", shown.Oldest[0].Error), "1m0s boom")
				for query, want := range map[string][]int{"": {12, 12}, "?limit=2": {12, 2}, "?partition=1&topic=" + p.Topic: {0, 0}} {
					_, list := get[parkedKeys](t, h, "/operator/parked"+query)
					rig.Equal(t, "counted and listed by "+query, []int{list.Keys, len(list.Oldest)}, want)
				}
				for target, h := range map[string]http.Handler{"/state.json": board, "/parked": h} {
					rig.Equal(t, target+" names a key", strings.Contains(ask(h, http.MethodGet, target).Body.String(), "tenant-"), show)
				}
			})
		})
	}
}

func TestTheOperatorTriesAndReleasesParkedKeys(t *testing.T) {
	virtual(t, 1, 0, func(t *testing.T, p *process) {
		m, h := p.park(errBoom, "a", "b"), operator.Handler(p.monitor, allow)
		in := "?partition=0&topic=" + p.Topic
		rig.Equal(t, "a list without authority", ask(operator.Handler(p.monitor, nil), http.MethodGet, "/parked").Code, http.StatusForbidden)
		rig.Equal(t, "a try by GET", ask(h, http.MethodGet, "/try"+in+"&offset=0").Code, http.StatusMethodNotAllowed)
		order(t, h, http.StatusBadRequest, "try"+in)
		order(t, h, http.StatusBadRequest, "release"+in+"&offset=0&action=skip&records=2")
		order(t, h, http.StatusConflict, "try"+in+"&offset=2")
		order(t, h, http.StatusConflict, "release"+in+"&offset=2&action=skip&records=all")

		order(t, h, http.StatusOK, "try"+in+"&offset=0")
		rig.Eventually(t, "a second attempt", func() bool { return m.Parked()[0].Attempts == 2 })
		order(t, h, http.StatusOK, "release"+in+"&offset=0&action=skip")
		order(t, h, http.StatusOK, "release"+in+"&offset=1&action=dead_letter&records=all")
		time.Sleep(time.Minute)
		_, list := get[parkedKeys](t, h, "/parked")
		rig.Equal(t, "keys, records, offset", []int{list.Keys, list.Records, int(list.Oldest[0].Offset)}, []int{1, 2, 2})
		contains(t, p.scrape(), `skipped_records_total{client="G",group="G",topic="T"} 1`, `dead_letters_total{client="G",group="G",topic="T"} 3`)
	})
}

func TestALimitIsSeenAndChanged(t *testing.T) {
	virtual(t, 1, 1000, func(t *testing.T, p *process) {
		p.cfg.RateLimit = "2/s"
		m, h := p.run(troupe.Each(accept)), operator.Handler(p.monitor, allow)
		await(t, m, "it waits", func(p telemetry.Partition) bool { return p.Gate == telemetry.RateGate })
		time.Sleep(time.Second / 7) // between two calls
		const waiting, own = `troupe_consumer_waiting_partitions{client="G",gate="rate_limit",group="G"} `, `{client="G",group="G"} `
		contains(t, p.scrape(), waiting+"1", "troupe_consumer_rate_limit"+own+"2", "troupe_consumer_outage_seconds"+own+"0\n")

		limit := "limit?consumer=" + p.Group
		for _, bad := range []string{limit, "limit?rate_limit=5/s", limit + "&rate_limit=fast&max_concurrency=3", limit + "&rate_limit=5/s&max_concurrency=-1"} {
			order(t, h, http.StatusBadRequest, bad)
		}
		rig.Equal(t, "after refusals", m.Snapshot().Flow, telemetry.Flow{RateLimit: 2, Concurrency: 1})
		order(t, h, http.StatusOK, limit+"&rate_limit=none&max_concurrency=3")
		time.Sleep(time.Second)
		rig.Equal(t, "handled", m.Snapshot().Partitions[0].Handled, 1000)
		contains(t, p.scrape(), waiting+"0", "troupe_consumer_max_concurrency"+own+"3")
		lacks(t, p.scrape(), "troupe_consumer_rate_limit")
	})
}

func TestAnOutageIsMeasured(t *testing.T) {
	virtual(t, 2, 5, func(t *testing.T, p *process) {
		m := p.run(troupe.Each(func(context.Context, troupe.Record) error { return troupe.Outage(time.Hour, errBoom) }))
		rig.Await[telemetry.OutageBegan](m, 1)
		time.Sleep(time.Until(m.Snapshot().Flow.Outage.Since.Add(time.Minute)))
		contains(t, p.scrape(), `troupe_consumer_outage_seconds{client="G",group="G"} 60`+"\n", `waiting_partitions{client="G",gate="outage",group="G"} 2`)
	})
}

// blockRestore leaves a transaction open in partition 0 of a topic, as an owner that died would.
func (p *process) blockRestore(topic string) (unblock func()) {
	ctx := p.T.Context()
	dead := p.Client(kgo.TransactionalID(p.Name("dead")), kgo.TransactionTimeout(5*time.Minute))
	rig.Is(p.T, dead.BeginTransaction(), nil)
	rig.Is(p.T, dead.ProduceSync(ctx, &kgo.Record{Topic: topic, Key: []byte("other")}).FirstErr(), nil)
	return func() { rig.Is(p.T, dead.EndTransaction(ctx, kgo.TryAbort), nil) }
}

func restoring(p telemetry.Partition) bool {
	return p.State == telemetry.Restoring && p.Restore.Total-p.Restore.Done == 1
}

func TestARestoreShowsItsProgress(t *testing.T) {
	virtual(t, 1, 0, func(t *testing.T, p *process) {
		p.park(errBoom, "a").Close()
		unblock := p.blockRestore(envelope.ParkedTopic(p.Group, p.Topic))
		m := p.run(troupe.Each(accept))
		progress := await(t, m, "it restores", restoring).Restore
		time.Sleep(time.Minute)
		contains(t, p.scrape(), `state="restoring"`, `troupe_partition_restore_remaining_offsets{client="G",group="G",partition="0",topic="T"} 1`)
		report := health.Options{CaughtUp: true}.Check(p.monitor)
		rig.Equal(t, "status, live, ready", fmt.Sprint(report.Status, " ", report.Live, report.Ready), "starting true false")
		contains(t, report.Consumers[0].Problems[0].Reason, fmt.Sprintf("has read %d of %d", progress.Done, progress.Total))

		unblock()
		await(t, m, "it runs", func(p telemetry.Partition) bool { return p.State == telemetry.Running })
		lacks(t, p.scrape(), "restoring", "restore_remaining")
	})
}

func TestChromiumDrawsParkedKeysAsTextAndRestoresAndGates(t *testing.T) {
	testcluster.Real(t)
	p := on(t, testcluster.StartFake(t), 3, 0)
	server := httptest.NewServer(dashboard.Handler(t.Context(), p.monitor, health.Options{}))
	defer server.Close()
	p.cfg.ShowKeys = true
	p.park(errors.New("<i>503</i> from the tenant's endpoint"), "<img src=x onerror=alert(1)>\u202e\xff", strings.Repeat("W", 100_000), "acme")

	other := on(t, p.Cluster, 2, 100)
	other.cfg.Monitor, other.cfg.RateLimit = p.monitor, "1/h"
	other.cfg.Failure.Then = troupe.Park
	other.CreateTopic(envelope.ParkedTopic(other.Group, other.Topic), 2, "cleanup.policy=compact")
	other.blockRestore(envelope.ParkedTopic(other.Group, other.Topic))
	m := other.run(troupe.Each(accept))
	await(t, m, "it restores", restoring)
	rig.Eventually(t, "the other waits", func() bool { return m.Snapshot().Partitions[1].Gate == telemetry.RateGate })

	dom := render(t, server.URL+"/troupe/", "1360,1100")
	contains(t, dom, "3 keys with 9 records", p.Topic+"/0/2", ">acme<", "&lt;img src=x", "&lt;i&gt;503", "3 records · parked for", "3 parked",
		">restoring<", "0% of 1", "waits for rate_limit")
	lacks(t, dom, "<img src=x", `<img src="x"`, "<i>503", strings.Repeat("W", 2000))
}
