package dashboard_test

import (
	"fmt"
	"testing"

	"github.com/troupe-go/troupe/internal/rig"
)

func TestAnotherMembersHoldIsShownWithItsCommandUntilThatMemberGoesQuiet(t *testing.T) {
	here := newProcess(t, 2)
	here.cfg.Group, here.cfg.GroupControl = here.Group+" $(x)", true
	there := on(t, here.Rig)
	there.cfg.Group, there.cfg.GroupControl, there.cfg.Membership.InstanceID = here.cfg.Group, true, "web-2"
	n := there.cuttable()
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

	n.cut(everyBroker)
	page.await(`/^quiet\s*web-2/.test(text("#members li"))`)
	page.expect(`!text("#attention").includes("no currency")`)
	n.cut(nil)
}
