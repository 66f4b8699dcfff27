//go:build unix

package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/conformance/history"
	"github.com/troupe-go/troupe/internal/localkafka"
)

// stabilityWatch is how long the groups are watched for a rebalance, once they have had time to settle.
const stabilityWatch = 5 * time.Second

// simulation is one run.
type simulation struct {
	options
	// prefix begins the name of every topic, group and transactional id.
	prefix, input, output string
	say                   func(format string, args ...any)
	abort                 context.CancelCauseFunc
	// undo is what to do at the end, last first.
	undo []func() error

	cluster *localkafka.Cluster // nil on the user's own
	witness *witness
	links   map[string][]*link // by client, then by node
	logs    map[string]io.Writer

	groups   []*group
	seats    map[string]*seat
	writers  []*writer
	produced *journal
	// scratch has each name that the admin client has used, for a topic and for a group.
	scratch    []string
	adminCalls int

	schedule             []fault
	began                time.Time
	struck, acknowledged atomic.Int64
	underFaults          int64
	tally                tally
}

// simulate returns a report if the run came to a verdict. An error beside one is from cleaning up.
func simulate(ctx context.Context, o options, progress io.Writer) (r *report, err error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	s := &simulation{
		options: o, abort: abort, say: log.New(progress, "", log.Ltime).Printf,
		prefix: "appsim-" + strings.ToLower(rand.Text()[:12]) + "-",
		links:  map[string][]*link{}, logs: map[string]io.Writer{}, seats: map[string]*seat{},
	}
	if s.dir, err = os.MkdirTemp(o.dir, s.prefix); err != nil {
		return nil, err
	}
	defer func() {
		for _, undo := range slices.Backward(s.undo) {
			err = errors.Join(err, undo())
		}
		if o.dir == "" && err == nil && r.Held {
			err = os.RemoveAll(s.dir)
		} else {
			s.say("the histories and logs are in %s", s.dir)
		}
	}()
	if err := s.prepare(ctx); err != nil {
		return nil, err
	}
	if s.play(ctx); ctx.Err() != nil {
		return nil, fmt.Errorf("the run was cut short: %w", context.Cause(ctx))
	}
	s.say("reading the topics back, and checking the history")
	if r, err = s.judge(ctx); err != nil {
		return nil, err
	}
	file, err := s.create("report.json")
	if err != nil {
		return r, err
	}
	return r, r.write(file, true)
}

// own returns the run's own name for a topic, a group or a transactional id.
func (s *simulation) own(name string) string { return s.prefix + name }

// check ends the run if err is not nil.
func (s *simulation) check(err error) {
	if err != nil {
		s.abort(err)
	}
}

// play runs the application through its faults, and then until it is at rest.
func (s *simulation) play(ctx context.Context) {
	watching, stopWatching := context.WithCancel(ctx)
	var watchers, application sync.WaitGroup
	defer watchers.Wait()
	defer stopWatching()
	defer s.staff(ctx)()
	for _, g := range s.groups {
		watchers.Go(func() { s.witness.watchCommits(watching, g, s.input) })
	}

	s.began = time.Now()
	faulty, calm := context.WithCancel(ctx)
	application.Go(func() { s.check(s.administer(ctx, faulty)) })
	for _, w := range s.writers {
		write := s.writeIdempotently
		if w.transactional {
			write = s.writeTransactions
		}
		application.Go(func() { s.check(write(ctx, w)) })
	}
	s.inject(ctx)
	s.underFaults = s.acknowledged.Load()
	calm()
	s.say("the faults are over, with %d records acknowledged", s.underFaults)
	rested := time.Now()
	for _, g := range s.groups {
		g.journal.write(history.Event{Kind: history.Calm})
		if at := time.Now().Add(g.settle() + stabilityWatch); at.After(rested) {
			rested = at
		}
	}

	stuck := time.AfterFunc(patience, func() { s.abort(errors.New("the producers did not finish; their logs may say why")) })
	application.Wait()
	stuck.Stop()
	// A group that never catches up is no error here: the check reports what it left unfinished.
	if err := persist(ctx, "waiting for the groups to catch up", s.caughtUp); err != nil && ctx.Err() == nil {
		s.tally.violate("%v", err)
	}
	pause(ctx, time.Until(rested))
	for _, g := range s.groups {
		g.journal.write(history.Event{Kind: history.Ended})
	}
}

// settle is how long a group may go on rebalancing after the last fault.
func (g *group) settle() time.Duration { return g.session + rebalanceTimeout }

func (s *simulation) caughtUp() error {
	for _, g := range s.groups {
		for _, w := range s.writers {
			for partition, end := range w.ends {
				if committed := g.committed[partition].Load(); committed < end {
					return fmt.Errorf("group %s has committed %d of partition %d, short of %d", g.name, committed, partition, end)
				}
			}
		}
	}
	return nil
}

// create makes a file in the run's directory, which stays open until the end.
func (s *simulation) create(name string) (*os.File, error) {
	file, err := os.Create(filepath.Join(s.dir, name))
	if err == nil {
		s.undo = append(s.undo, file.Close)
	}
	return file, err
}

func (s *simulation) accessOf(client string) access {
	a := access{ConfigFile: s.config, log: cmp.Or(s.logs[client], io.Discard)}
	if s.cluster != nil {
		a.Brokers = s.cluster.Brokers
	}
	if links := s.links[client]; links != nil {
		a.Proxies = map[string]string{}
		for _, l := range links {
			a.Proxies[l.broker] = l.listener.Addr().String()
		}
	}
	return a
}
