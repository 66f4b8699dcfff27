package observe_test

import (
	"strings"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/telemetry/dashboard"
	"github.com/troupe-go/troupe/telemetry/health"
)

func TestALockedRecordIsSeenEverywhere(t *testing.T) {
	virtual(t, 1, 1, func(t *testing.T, p *process) {
		p.cfg.Membership.Protocol, p.cfg.Share.AllowDrops = troupe.ShareProtocol, true
		board := dashboard.Handler(t.Context(), p.monitor, health.Options{})
		call, free := hang(t)
		p.run(at(0, call))
		rig.Eventually(t, "the record is locked", func() bool { return strings.Contains(p.scrape(), "locked_records"+partitionZero+"1\n") })
		_, page := get[struct{ Rows []telemetry.Partition }](t, board, "/state.json")
		locked := map[string]int{}
		for _, row := range page.Rows {
			locked[row.Topic] += row.Locked
		}
		rig.Equal(t, "locked on the dashboard", locked[p.Topic], 1)

		free()
		rig.Eventually(t, "the lock is gone", func() bool { return !strings.Contains(p.scrape(), "locked_records") })
		contains(t, p.scrape(), "handled_records_total"+partitionZero+"1\n")
	})
}
