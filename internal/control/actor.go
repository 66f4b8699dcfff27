package control

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

const (
	reportInterval = 5 * time.Second
	// reportGap is the least time between reports, however much happens.
	reportGap = 500 * time.Millisecond
	// firstSweep is late enough to keep a sweep's reads out of a deploy's way.
	firstSweep, sweepInterval = time.Minute, time.Hour
)

var retryBackoff = supervisor.Backoff{Min: 100 * time.Millisecond, Max: 30 * time.Second}

// The messages of the controller.
type (
	// load begins to read the orders from their start.
	load struct{}
	// ordersRead has all orders if afresh is set, and otherwise those since the last.
	ordersRead struct {
		topic   Topic
		topicID kafka.TopicID
		afresh  bool
		records []kafka.Record
		next    int64
		err     error
	}
	// changed says that the member has news, which should not wait for the next regular report.
	changed    struct{}
	reportDue  struct{}
	reportSent struct{ err error }
	sweepDue   struct{}
)

// controller follows the orders and sends the reports. It has at most one read and one report under way.
type controller struct {
	agent       *Agent
	topic       Topic // zero until the orders have been read
	unsubscribe func()

	retry, nextReport, nextSweep supervisor.Timer
	readFailures                 int
	reportedAt                   time.Time
	sending, hasNews, sendFailed bool
}

func (c *controller) Receive(ctx actor.Context) {
	switch msg := ctx.Message().(type) {
	case *actor.Started:
		c.watchMember(ctx)
		c.load(ctx)
	case load:
		c.load(ctx)
	case ordersRead:
		c.ordersRead(ctx, msg)
	case changed:
		c.hasNews = true
		c.scheduleReport(ctx)
	case reportDue:
		c.report(ctx)
	case reportSent:
		c.reportSent(ctx, msg.err)
	case sweepDue:
		c.sweep(ctx)
	case *actor.Stopping:
		if c.unsubscribe != nil {
			c.unsubscribe()
		}
	}
}

func (c *controller) watchMember(ctx actor.Context) {
	self := supervisor.Self(ctx)
	c.unsubscribe = c.agent.cfg.Bus.Subscribe(func(e telemetry.Event) {
		switch e.(type) {
		case telemetry.Joined, telemetry.Assigned, telemetry.Revoked, telemetry.Lost, telemetry.PartitionHeld, telemetry.PauseChanged:
			self(changed{})
		}
	})
}

func (c *controller) load(ctx actor.Context) {
	cfg := &c.agent.cfg
	supervisor.Go(ctx, func(ctx context.Context) ordersRead {
		read := ordersRead{topic: Topic{Log: cfg.Log}, afresh: true}
		if read.topic.Name, read.err = cfg.Ensure(ctx); read.err == nil {
			read.next, read.err = read.topic.readAll(ctx, Orders, func(r *kafka.Record) { read.records = append(read.records, *r) })
			read.topicID = cfg.Cluster.View().Identity(read.topic.Name)
		}
		return read
	})
}

func (c *controller) follow(ctx actor.Context, last ordersRead) {
	t, cluster := c.topic, c.agent.cfg.Cluster
	supervisor.Go(ctx, func(ctx context.Context) ordersRead {
		fetched, err := t.Fetch(ctx, t.partition(Orders), last.next, longPoll)
		if err == nil && cluster.View().Replaced(t.Name, last.topicID) {
			err = fmt.Errorf("topic %q was deleted and created again", t.Name)
		}
		return ordersRead{topic: t, topicID: last.topicID, records: fetched.Records, next: fetched.Next, err: err}
	})
}

func (c *controller) ordersRead(ctx actor.Context, read ordersRead) {
	if read.err != nil {
		c.readFailed(ctx, read.err)
		return
	}
	if c.topic.Name == "" {
		c.nextSweep.Set(ctx, firstSweep, sweepDue{})
	}
	c.topic, c.readFailures = read.topic, 0
	if read.afresh || len(read.records) > 0 {
		c.applyPauses(read)
		c.hasNews = true
		c.scheduleReport(ctx)
	}
	a, self := c.agent, supervisor.Self(ctx)
	for _, record := range read.records {
		if bytes.HasPrefix(record.Key, []byte(releasePrefix)) && record.Value != nil {
			supervisor.Go(ctx, func(ctx context.Context) error {
				if a.obey(ctx, &record) {
					self(changed{})
				}
				return nil
			})
		}
	}
	c.follow(ctx, read)
}

// readFailed leaves the pauses as they are, and starts over, since what follows the failure may be another log.
func (c *controller) readFailed(ctx actor.Context, err error) {
	a := c.agent
	a.mu.Lock()
	a.err = err
	a.mu.Unlock()
	// A topic that another member has just created takes a moment to reach every broker.
	if !actors.Retriable(err) && !errors.Is(err, kafka.UnknownTopicOrPartition) {
		a.settle()
	}
	c.readFailures++
	if c.readFailures&(c.readFailures-1) == 0 { // ever less often
		a.cfg.Bus.Emit(telemetry.ControlFailed{Err: fmt.Errorf("reading the orders: %w", err)})
	}
	c.retry.Set(ctx, retryBackoff.Delay(c.readFailures), load{})
}

func (c *controller) applyPauses(read ordersRead) {
	a, pauses := c.agent, Pauses{}
	a.mu.Lock()
	before := a.pauses
	a.mu.Unlock()
	if !read.afresh {
		maps.Copy(pauses, before)
	}
	for i := range read.records {
		taken, ok := pauses.apply(&read.records[i])
		scope, _ := scopeOf(read.records[i].Key)
		// Of the orders that are read afresh, most are history. The pauses that are new are logged below.
		if _, stood := before[scope]; ok && (!read.afresh || stood && taken.Order == "resume") {
			a.cfg.Bus.Emit(taken)
		}
	}
	for scope, pause := range pauses {
		if _, stood := before[scope]; read.afresh && !stood {
			a.cfg.Bus.Emit(telemetry.OrderTaken{Order: "pause", Target: scope.String(), By: pause.By})
		}
	}
	a.cfg.SetPaused(pauses.Cover)
	a.mu.Lock()
	a.topic, a.pauses, a.nextOrder, a.err = read.topic.Name, pauses, read.next, nil
	a.mu.Unlock()
	a.settle()
}

func (c *controller) scheduleReport(ctx actor.Context) {
	if c.sending || c.topic.Name == "" {
		return
	}
	delay := reportInterval
	if c.hasNews {
		delay = reportGap
	}
	c.nextReport.Set(ctx, time.Until(c.reportedAt.Add(delay)), reportDue{})
}

func (c *controller) report(ctx actor.Context) {
	c.sending, c.hasNews, c.reportedAt = true, false, time.Now()
	a := c.agent
	supervisor.Go(ctx, func(ctx context.Context) reportSent {
		return reportSent{a.store(ctx, Reports, reportMessage(a.report()))}
	})
}

func (c *controller) reportSent(ctx actor.Context, err error) {
	if err != nil && !c.sendFailed {
		c.agent.cfg.Bus.Emit(telemetry.ControlFailed{Err: fmt.Errorf("reporting: %w", err)})
	}
	c.sending, c.sendFailed = false, err != nil
	c.scheduleReport(ctx)
}

func (c *controller) sweep(ctx actor.Context) {
	a, topic := c.agent, c.topic
	supervisor.Go(ctx, func(ctx context.Context) error {
		a.sweep(ctx, topic)
		return nil
	})
	c.nextSweep.Set(ctx, sweepInterval, sweepDue{})
}
