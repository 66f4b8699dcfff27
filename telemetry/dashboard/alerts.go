package dashboard

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/telemetry/health"
)

// alert is one line at the top of the page.
type alert struct {
	// Source is a consumer, a client or a task, and Owner is set for another member of its group.
	Source string        `json:"source"`
	Owner  string        `json:"owner,omitempty"`
	Status health.Status `json:"status"`
	Reason string        `json:"reason"`
	Since  time.Time     `json:"since,omitzero"`
	// Problem is nil unless the alert is about one partition.
	Problem *health.Problem `json:"problem,omitempty"`
	// Command ends the cause, from anywhere.
	Command string `json:"command,omitempty"`
}

// alert raises the page's status, and adds a line if there is a reason.
func (s *state) alert(a alert) {
	s.Status = slices.MaxFunc([]health.Status{s.Status, a.Status}, health.Status.Compare)
	if a.Reason != "" {
		s.Alerts = append(s.Alerts, a)
	}
}

// rankAlerts keeps the worst. Among failures a hold comes first, since it waits for a person.
func (s *state) rankAlerts() {
	urgency := func(a alert) int {
		switch {
		case a.Problem == nil:
			return 1
		case a.Problem.State == telemetry.Held:
			return 2
		}
		return 0
	}
	slices.SortStableFunc(s.Alerts, func(a, b alert) int { return cmp.Or(b.Status.Compare(a.Status), urgency(b)-urgency(a)) })
	shown := min(len(s.Alerts), mostAlerts)
	s.Alerts, s.MoreAlerts = s.Alerts[:shown], s.MoreAlerts+len(s.Alerts)-shown
}

func (s *state) addApp(a health.App) {
	if a.Status != health.Failed {
		a.Reason = ""
	}
	s.alert(alert{Source: "app", Status: a.Status, Reason: a.Reason})
	for _, t := range a.Restarting {
		s.alert(alert{Source: t.Name, Status: health.Failing, Reason: "the task is being restarted: " + t.Reason})
	}
}

func (s *state) addConsumer(c troupe.Snapshot, verdict health.Consumer) {
	if verdict.Status == health.Starting {
		verdict.Reason = ""
	}
	s.alert(alert{Source: c.Name, Status: verdict.Status, Reason: verdict.Reason})
	s.MoreAlerts += verdict.More
	s.addProblems(c, "", c.Partitions, verdict.Problems)
	for _, pause := range c.Pauses {
		s.alert(alert{
			Source: c.Name, Status: health.Paused, Since: pause.At, Reason: fmt.Sprintf("%s paused %v for the whole group", pause.By, pause.Scope),
			Command: command("resume", c.Group, pause.Scope),
		})
	}
}

// addProblems adds those of one member of c's group. Its paused partitions share a line, or that of the group's pause.
func (s *state) addProblems(c troupe.Snapshot, owner string, partitions []telemetry.Partition, problems []health.Problem) {
	for _, p := range problems {
		if p.Status == health.Paused {
			continue
		}
		a := alert{Source: c.Name, Owner: owner, Status: p.Status, Reason: p.Reason, Problem: &p}
		atRecord := func(q telemetry.Partition) bool { return q.TopicPartition == p.TopicPartition && q.Restore == nil }
		if c.GroupControl && p.State == telemetry.Held && p.Offset >= 0 && slices.ContainsFunc(partitions, atRecord) {
			a.Command = fmt.Sprintf("%s --offset %d --action dead_letter", command("release", c.Group, telemetry.Scope(p.TopicPartition)), p.Offset)
		}
		s.alert(a)
	}
	var paused []troupe.TopicPartition
	for _, p := range partitions {
		ordered := func(pause telemetry.Pause) bool { return pause.Covers(p.TopicPartition) }
		if p.State == telemetry.Paused && !slices.ContainsFunc(c.Pauses, ordered) {
			paused = append(paused, p.TopicPartition)
		}
	}
	if len(paused) == 1 {
		s.alert(alert{Source: c.Name, Owner: owner, Status: health.Paused, Reason: fmt.Sprintf("%v was paused", paused[0])})
	} else if len(paused) > 1 {
		s.alert(alert{Source: c.Name, Owner: owner, Status: health.Paused, Reason: fmt.Sprintf("%v and %d more were paused", paused[0], len(paused)-1)})
	}
}

func command(verb, group string, scope telemetry.Scope) string {
	text := "troupe groups " + verb + " " + shellWord(group, "GROUP")
	if scope.Topic != "" {
		text += " --topic " + shellWord(scope.Topic, "TOPIC")
	}
	if scope.Partition >= 0 {
		text += fmt.Sprint(" --partition ", scope.Partition)
	}
	return text
}

var plainWord = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

// shellWord makes a name safe to paste into a shell. One that quotes would not make safe, or readable, gets a placeholder.
func shellWord(name, placeholder string) string {
	unsafe := func(r rune) bool { return !unicode.IsPrint(r) || r == '\'' || r == '\\' }
	switch {
	case len(name) > 249 || strings.HasPrefix(name, "-") || strings.ContainsFunc(name, unsafe):
		return placeholder
	case plainWord.MatchString(name):
		return name
	}
	return "'" + name + "'"
}
