//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/troupe-go/troupe/conformance/history"
)

// inject carries out the schedule, and returns once every fault has ended. Faults overlap, but a member has one at a
// time, and so has the cluster: one that finds its turn taken starts late.
func (s *simulation) inject(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	outages := make(chan fault, len(s.schedule))
	defer close(outages)
	running.Go(func() {
		for f := range outages {
			if ctx.Err() == nil {
				s.check(s.strikeBroker(ctx, f))
			}
		}
	})
	for _, f := range s.schedule {
		switch {
		case !pause(ctx, time.Until(s.began.Add(f.at))):
			return
		case slices.Contains(memberFaults, f.kind):
			running.Go(func() { s.strikeMember(ctx, f) })
		case slices.Contains(linkFaults, f.kind):
			running.Go(func() { s.strikeLink(ctx, f) })
		default:
			outages <- f
		}
	}
}

// begin counts a fault as it takes effect.
func (s *simulation) begin(f fault, detail string) {
	s.tally.fault(f.kind)
	s.say("fault %d of %d: %v%s", s.struck.Add(1), len(s.schedule), f, detail)
}

// progress is the share of the records that is due. It waits for late faults, so that they too strike under load.
func (s *simulation) progress() float64 {
	due := float64(time.Since(s.began)) / float64(s.duration+sessionTimeout)
	if struck := int(s.struck.Load()); struck < len(s.schedule) {
		next := time.Duration(struck+1) * s.duration / time.Duration(len(s.schedule))
		due = min(due, float64(next)/float64(s.duration+sessionTimeout))
	}
	return due
}

func (s *simulation) strikeMember(ctx context.Context, f fault) {
	o := order{f, make(chan struct{})}
	select {
	case s.seats[f.target].orders <- o:
		<-o.done
	case <-ctx.Done():
	}
}

func (s *simulation) strikeLink(ctx context.Context, f fault) {
	// The history names the seat. Whichever of its lives the fault meets is struck.
	e := history.Event{Kind: history.CutOff, Member: f.target, Until: until(f.lasts), Note: f.String()}
	for _, g := range s.groups {
		if seat := s.seats[f.target]; f.target == "" || seat != nil && seat.group == g {
			g.journal.write(e)
			if g.pipeline {
				g.journal.write(history.Event{Kind: history.Fault, Until: e.Until})
			}
		}
	}
	s.begin(f, "")
	for client, links := range s.links {
		for i, l := range links {
			if (f.target == "" || f.target == client) && (f.node == 0 || f.node == i+1) {
				defer l.impair(f.kind)()
			}
		}
	}
	pause(ctx, f.lasts)
}

// strikeBroker takes one node down, and returns once it is back in sync.
func (s *simulation) strikeBroker(ctx context.Context, f fault) error {
	node, takeDown, role := f.node, s.cluster.Term, ""
	if f.kind != restartBroker {
		takeDown = s.cluster.Kill
		if err := persist(ctx, "finding the broker to kill", func() (err error) {
			node, role, err = s.victim(ctx, f)
			return err
		}); err != nil {
			return err
		}
	}
	// Members are cut off until the node's roles have moved, and then as each of them moves back.
	mark := func() {
		for _, g := range s.groups {
			g.journal.write(history.Event{Kind: history.CutOff, Until: until(2 * sessionTimeout), Note: f.String()})
		}
	}
	mark()
	s.begin(f, role)
	if err := takeDown(node); err != nil || ctx.Err() != nil {
		return err
	}
	if err := s.cluster.Up(node); err != nil {
		return err
	}
	if err := persist(ctx, fmt.Sprint("waiting for node ", node, " to catch up"), func() error { return s.witness.inSync(ctx) }); err != nil {
		return err
	}
	mark()
	s.say("node %d is back in sync", node)
	return persist(ctx, "electing the preferred leaders", func() error { return s.witness.electPreferred(ctx) })
}

func (s *simulation) victim(ctx context.Context, f fault) (node int, role string, err error) {
	var id int32
	switch f.kind {
	case killLeader:
		partition := int32(f.pick % partitions)
		id, err = s.witness.leader(ctx, s.input, partition)
		role = fmt.Sprint("partition ", partition)
	case killCoordinator:
		g := s.groups[f.pick%len(s.groups)]
		found := s.witness.FindGroupCoordinators(ctx, g.id)[g.id]
		id, role, err = found.NodeID, "group "+g.name, found.Err
	default:
		role = writerKinds[len(writerKinds)-1].name
		found := s.witness.FindTxnCoordinators(ctx, s.own(role))[s.own(role)]
		id, err = found.NodeID, found.Err
	}
	if err == nil && id < 1 {
		err = errors.New(role + " has no broker")
	}
	return int(id), fmt.Sprintf(" of %s, node %d", role, id), err
}

// patience is how long the cluster and the clients get for anything that must succeed in the end.
const patience = 3 * time.Minute

// persist tries until it succeeds.
func persist(ctx context.Context, doing string, try func() error) error {
	for deadline := time.Now().Add(patience); ; {
		err := try()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) || !pause(ctx, 500*time.Millisecond) {
			return fmt.Errorf("%s: %w", doing, err)
		}
	}
}
