package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/share"
	"github.com/troupe-go/troupe/kafka"
)

// shareSetup covers what a share group's member checks or sets up before it joins: the group's configs, and its backstop topic.
func (c *checker) shareSetup(ctx context.Context, s *session) {
	app := &s.app
	setup := share.Setup{
		StartAt:     strings.ToLower(string(cmp.Or(app.StartAt, troupe.Earliest))),
		Isolation:   strings.ToLower(string(cmp.Or(app.Isolation, troupe.ReadCommitted))),
		AllowDrops:  app.Share.AllowDrops,
		CopyRecords: app.Failure.DeadLetterKeyID == "" && strings.EqualFold(string(cmp.Or(app.Failure.DeadLetterPayload, troupe.Raw)), string(troupe.Raw)),
	}
	offsets, _ := s.CommittedOffsets(ctx, app.Group) // the group's own step has reported any fault
	configs, err := s.GroupConfig(ctx, app.Group)
	var plan *share.Plan
	if err == nil {
		plan, err = setup.Plan(ctx, app.Group, configs, len(offsets) == 0, s.TopicConfig)
	}
	if err != nil {
		c.report(failed("share", app.Group, err, ""))
		return
	}
	c.report(passed("share", app.Group, "its configs on the broker allow this config; backstop topic: "+cmp.Or(plan.Backstop, "none")))
	if plan.CreateBackstop {
		c.need(ctx, s, "the backstop topic, unless you create it", kafka.TopicResource, plan.Backstop, kafka.Create)
	}
	if len(plan.Changes) > 0 {
		c.need(ctx, s, "setting the configs of a new share group", kafka.GroupResource, app.Group, kafka.AlterConfigs)
	}
}
