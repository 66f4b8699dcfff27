package observe_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/telemetry/prom"
)

func TestMetricsCountWhatWasSentAndHandled(t *testing.T) {
	p := fed(t, 1, 0)
	client, err := troupe.Connect(t.Context(), p.cfg)
	rig.Is(t, err, nil)
	_, err = client.SendSync(t.Context(), troupe.To(p.Topic), make([]troupe.Message, 10)...)
	rig.Is(t, err, nil)
	for _, topic := range []string{"no topic \xff", "nor \xfe"} {
		_, err = client.SendSync(t.Context(), troupe.To(topic).Partition(-5), troupe.Message{})
		rig.Equal(t, "refused", err != nil, true)
	}
	p.cfg.Client, p.cfg.Monitor, p.cfg.Failure.Then = client, nil, troupe.Skip
	p.run(at(4, boom)).CatchUp()
	contains(t, p.scrape(),
		`troupe_producer_records_total{client="troupe",group="",topic="T"} 10`,
		`troupe_producer_failed_records_total{client="troupe",group="",topic=""} 2`,
		`troupe_request_duration_seconds_count{api="SyncGroup",client="troupe",group=""} 1`,
		`troupe_partition_handled_records_total{client="G",group="G",partition="0",topic="T"} 9`,
		`troupe_partition_lag_records{client="G",group="G",partition="0",topic="T"} 0`,
		`troupe_consumer_handler_duration_seconds_count{client="G",group="G",topic="T"} 12`,
		`troupe_consumer_handler_failures_total{client="G",group="G",topic="T"} 3`,
		`troupe_consumer_skipped_records_total{client="G",group="G",topic="T"} 1`,
		`troupe_consumer_dead_letters_total{client="G",group="G",topic="T"} 0`,
		`troupe_events_total{client="G",event="offset_reset",group="G"} 0`,
	)
	problems, err := testutil.CollectAndLint(prom.NewCollector(p.monitor))
	rig.Is(t, err, nil)
	rig.Equal(t, "departures from the conventions", len(problems), 0)
	rig.Is(t, client.Close(t.Context()), nil)
	rig.Equal(t, "what is left after a clean stop", p.scrape(), "")
}

func TestTwoMembersOfAGroupHaveSeriesOfTheirOwnThatMoveWithAPartition(t *testing.T) {
	p := fed(t, 2, 1)
	first := p.run(troupe.Each(accept))
	first.CatchUp()
	second := p.run(troupe.Each(accept))
	moved := rig.Await[telemetry.Assigned](second, 1).Partitions[0].String()
	second.CatchUp()
	series := func(client string) string {
		return `troupe_partition_position{client="` + client + `",group="G",partition="` + moved[len(moved)-1:] + `",topic="T"} 1`
	}
	contains(t, p.scrape(), series("G#2"), `troupe_consumer_partitions{client="G",group="G"} 1`)
	lacks(t, p.scrape(), series("G"))
	second.Close()
	lacks(t, p.scrape(), "G#2")
}

func read(t *testing.T, path string) string {
	content, err := os.ReadFile("../../" + path)
	rig.Is(t, err, nil)
	return string(content)
}

func TestTheManualHasEveryMetricAndAlertAndTheAlertsUseRealMetrics(t *testing.T) {
	descriptions, defined := make(chan *prometheus.Desc, 100), ""
	prom.NewCollector(nil).Describe(descriptions)
	close(descriptions)
	name := regexp.MustCompile(`troupe_\w+`)
	for d := range descriptions {
		metric := name.FindString(d.String())
		contains(t, read(t, "docs/observability.md"), "`"+metric+"`")
		defined += " " + metric + " "
	}
	rules := read(t, "telemetry/prom/alerts.yaml")
	for _, metric := range name.FindAllString(rules, -1) {
		contains(t, defined, " "+metric+" ")
	}
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(rules, -1) {
		contains(t, read(t, "docs/runbook.md"), "`"+alert[1]+"`")
		contains(t, read(t, "test/observe/testdata/alerts_test.yaml"), "alertname: "+alert[1])
	}
}

func TestPromtoolAcceptsTheRulesAndTheMetrics(t *testing.T) {
	promtool := func(input string, args ...string) {
		cmd := program(t, "promtool", args...)
		cmd.Stdin = strings.NewReader(input)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, out)
		}
	}
	promtool("", "check", "rules", "../../telemetry/prom/alerts.yaml")
	promtool("", "test", "rules", "testdata/alerts_test.yaml")
	p := fed(t, 2, 5)
	await(t, p.run(at(1, boom)), "it is held", held)
	promtool(p.scrape(), "check", "metrics")
}
