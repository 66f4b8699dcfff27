package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/brief"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/telemetry/health"
)

// reportsTimeout keeps the page live while the control topic does not answer.
const reportsTimeout = 1500 * time.Millisecond

// group is the reports of a group under group_control, as read by its first consumer in this process.
type group struct {
	reader  troupe.Snapshot
	reports []telemetry.Report
	err     error
}

// member is one line of the list of members.
type member struct {
	Group      string        `json:"group"`
	Name       string        `json:"name"`
	Own        bool          `json:"own,omitempty"`
	Age        time.Duration `json:"age_ns"`
	Quiet      bool          `json:"quiet,omitempty"`
	Status     health.Status `json:"status"`
	Partitions int           `json:"partitions"`
	// Lag is -1 if that of any partition is unknown.
	Lag int64 `json:"lag"`
}

func readGroups(ctx context.Context, m *troupe.Monitor) (groups []*group) {
	ctx, cancel := context.WithTimeout(ctx, reportsTimeout)
	defer cancel()
	var all []*group
	var reading sync.WaitGroup
	for _, c := range m.Consumers() {
		if s := c.Snapshot(); s.GroupControl && !s.Stopped {
			g := &group{reader: s}
			all = append(all, g)
			reading.Go(func() { g.reports, g.err = troupe.GroupReports(ctx, c) })
		}
	}
	reading.Wait()
	for _, g := range all {
		first := slices.IndexFunc(groups, func(other *group) bool { return other.reader.Group == g.reader.Group })
		if first < 0 {
			groups = append(groups, g)
			continue
		}
		own := g.reports[slices.IndexFunc(g.reports, func(r telemetry.Report) bool { return r.Own })]
		groups[first].reports = append(slices.DeleteFunc(groups[first].reports, func(r telemetry.Report) bool { return r.ID == own.ID }), own)
	}
	return groups
}

// addGroup lists the members, and adds the partitions of those in other processes.
func (s *state) addGroup(g *group, o health.Options, q query) {
	name := g.reader.Name
	if g.err != nil && g.reader.Reachable && g.reader.Member.Settled {
		s.alert(alert{Source: name, Status: health.Starting, Reason: brief.Text("the other members' reports may be out of date: " + g.err.Error())})
	}
	for _, r := range g.reports {
		m := member{Group: name, Name: brief.Text(r.Name), Own: r.Own, Age: r.Age(), Quiet: r.Quiet(), Status: health.Idle, Partitions: len(r.Partitions)}
		var problems []health.Problem
		for _, p := range r.Partitions {
			problem := o.Partition(p)
			if m.Quiet {
				p.Lag, problem = -1, health.Problem{Status: health.Stalled}
			}
			m.count(p, problem.Status)
			if problem.Reason != "" {
				problems = append(problems, problem)
			}
			if !r.Own {
				s.add(row{Partition: p, Consumer: name, Status: problem.Status, Owner: cmp.Or(m.Name, r.ID), Quiet: m.Quiet}, q)
			}
		}
		switch {
		case r.Own:
		case !m.Quiet:
			s.addProblems(g.reader, m.Name, r.Partitions, problems)
		case m.Partitions > 0:
			reason := fmt.Sprintf("the member has been quiet for %v, and no other reports its partitions", m.Age.Round(time.Second))
			s.alert(alert{Source: name, Owner: m.Name, Status: health.Stalled, Reason: reason})
		}
		s.Members = append(s.Members, m)
	}
}

func (m *member) count(p telemetry.Partition, status health.Status) {
	m.Status = slices.MaxFunc([]health.Status{m.Status, status}, health.Status.Compare)
	if p.Lag < 0 || m.Lag < 0 {
		m.Lag = -1
	} else {
		m.Lag += p.Lag
	}
}
