package app_test

import (
	"testing"

	"github.com/troupe-go/troupe/internal/rig"
)

func TestAShareConsumerRunsBesideAConsumerGroupAndRestarts(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		app := loadOn(r, "consumers:\n  audit: {}\n  jobs: {membership: {protocol: share}, share: {allow_drops: true}}")
		var audit, jobs rig.Sink
		app.Consume("audit", audit.Handler())
		app.Consume("jobs", jobs.Handler())
		run := start(t, app)
		done := func() bool { return r.ShareGroupIsDone("jobs", r.Topic, 2) }
		rig.Eventually(t, "the jobs are acknowledged", done)
		rig.Equal(t, "killed", app.Kill("app/consumers/jobs"), true)
		r.Feed(10)
		rig.Eventually(t, "the later jobs are acknowledged", done)
		rig.Is(t, run.stop(), nil)
		for partition := range int32(2) {
			rig.Equal(t, "jobs handled", len(jobs.Offsets(partition)), 20)
		}
		audit.Exactly(t, 2, 20)
	})
}
