package dashboard_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe/internal/control"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
)

func TestAnotherMembersHoldIsShownWithItsCommand(t *testing.T) {
	here := newProcess(t, 2)
	here.cfg.Group, here.cfg.GroupControl = here.Group+" $(x)", true
	there := on(t, here.Rig)
	there.cfg.Group, there.cfg.GroupControl, there.cfg.Membership.InstanceID = here.cfg.Group, true, "web-2"
	own, other := here.Start(here.cfg, accepting), there.Start(there.cfg, failing(every, 0, "the order has no currency"))
	rig.Eventually(t, "each has a partition", func() bool { return len(own.Snapshot().Partitions) == 1 && len(other.Snapshot().Partitions) == 1 })
	held := other.Snapshot().Partitions[0].TopicPartition
	here.Feed(3)

	page := here.open()
	page.await(`/held.*at offset 0.*on web-2.*no currency/s.test(text("#attention"))`)
	page.expect(fmt.Sprintf(`text(".command") === "troupe groups release '%s' --topic %s --partition %d --offset 0 --action dead_letter"`, here.cfg.Group, held.Topic, held.Partition),
		`/web-2 · reported [\d.]+ s ago/.test(text("#members"))`, `text("#members").includes("this process")`, `text("#count") === "2 partitions"`,
		`all("form, button:not([hidden])").length === 0`)
	page.screenshot("group")
}

func TestAMemberWhoseReportIsOldIsMarkedQuietAndNotBelieved(t *testing.T) {
	p := newProcess(t, 1)
	p.cfg.GroupControl = true
	p.Start(p.cfg, accepting).CatchUp()
	report := bytes.NewBuffer([]byte{1})
	w := gzip.NewWriter(report)
	fmt.Fprintf(w, `{"id": "x", "name": "<i>web-3", "at": %q, "partitions": [{"topic": "legacy", "partition": 0, "state": "running", "moving": true}]}`,
		time.Now().Add(-3*time.Minute).Format(time.RFC3339))
	rig.Is(t, w.Close(), nil)
	p.Produce(&kgo.Record{Topic: envelope.ControlTopic(p.Group), Partition: control.Reports, Key: []byte("report/x"), Value: report.Bytes()})

	page := p.open()
	page.await(`/^quiet\s*<i>web-3 · reported \d min ago/.test(text("#members li"))`)
	page.expect(`text("#attention").includes("has been quiet")`, `/legacy-0.*quiet.*unknown/s.test(text("#rows tr"))`)
}
