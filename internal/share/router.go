package share

import (
	"context"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/supervisor"
)

// router gives each partition that has no broker to the session of its leader.
type router struct {
	g          *Group
	refreshing bool
	timer      supervisor.Timer
}

func (r *router) Receive(ctx actor.Context) {
	switch msg := ctx.Message().(type) {
	case *actor.Started, wake:
		r.refresh(ctx)
	case refreshed:
		r.refreshing = false
		r.place(msg)
		r.refresh(ctx)
	}
}

// refresh asks for the metadata of the partitions whose backoff is over.
func (r *router) refresh(ctx actor.Context) {
	if r.refreshing {
		return
	}
	var due []*Partition
	var topics []string
	alarm := alarm{now: time.Now()}
	r.g.mu.Lock()
	for _, p := range r.g.partitions {
		if p.broker == nil && alarm.due(p.notBefore) {
			due, topics = append(due, p), append(topics, p.Topic)
		}
	}
	r.g.mu.Unlock()
	alarm.set(ctx, &r.timer)
	if len(due) == 0 {
		return
	}
	r.refreshing = true
	slices.Sort(topics)
	supervisor.Go(ctx, func(ctx context.Context) refreshed {
		view, err := r.g.cfg.Cluster.Refresh(ctx, slices.Compact(topics)...)
		return refreshed{due, view, err}
	})
}

func (r *router) place(msg refreshed) {
	r.g.mu.Lock()
	defer r.g.mu.Unlock()
	for _, p := range msg.partitions {
		var leader actors.Broker
		err := msg.err
		if err == nil {
			leader, _, err = msg.view.Leader(p.TopicPartition)
		}
		if err != nil {
			p.failed(time.Now(), err) // the manager's own look at the metadata reports what no retry overcomes
		} else {
			r.g.place(p, leader.ID)
		}
	}
}

// alarm finds the first time at which an actor has something to do.
type alarm struct{ now, at time.Time }

// due reports whether a time has come, and otherwise notes it.
func (a *alarm) due(at time.Time) bool {
	if !a.now.Before(at) {
		return true
	}
	if a.at.IsZero() || at.Before(a.at) {
		a.at = at
	}
	return false
}

func (a *alarm) set(ctx actor.Context, timer *supervisor.Timer) {
	timer.Stop()
	if !a.at.IsZero() {
		timer.Set(ctx, a.at.Sub(a.now), wake{})
	}
}
