package control

import (
	"maps"
	"slices"

	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// Pauses is a group's standing pauses. A partition is paused while any of them covers it.
type Pauses map[telemetry.Scope]telemetry.Pause

// apply takes in a record of the orders, and returns its event if it is a pause or a resume.
func (ps Pauses) apply(r *kafka.Record) (taken telemetry.OrderTaken, ok bool) {
	scope, ok := scopeOf(r.Key)
	if !ok {
		return taken, false
	}
	taken = telemetry.OrderTaken{Order: "resume", Target: scope.String(), By: giverOf(r)}
	delete(ps, scope)
	if r.Value != nil {
		taken.Order, ps[scope] = "pause", telemetry.Pause{Scope: scope, By: taken.By, At: r.Timestamp}
	}
	return taken, true
}

// Cover reports whether a partition is paused.
func (ps Pauses) Cover(tp kafka.TopicPartition) bool {
	return slices.ContainsFunc([]telemetry.Scope{{Partition: -1}, {Topic: tp.Topic, Partition: -1}, telemetry.Scope(tp)},
		func(s telemetry.Scope) bool { _, paused := ps[s]; return paused })
}

// List returns the pauses in order, each before those that it covers.
func (ps Pauses) List() []telemetry.Pause {
	return slices.SortedFunc(maps.Values(ps), func(a, b telemetry.Pause) int {
		return kafka.TopicPartition(a.Scope).Compare(kafka.TopicPartition(b.Scope))
	})
}
