package dashboard

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/brief"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/telemetry/health"
)

// The page is given only what it shows, so that it stays quick with any number of partitions.
const (
	rowsPerPage = 25
	mostLeaves  = 8
	// appLevels is how many levels of an application's tree show all children: down to each task and consumer.
	appLevels = 2
)

type query struct {
	filter string
	byLag  bool
	page   int
}

func queryOf(values url.Values) query {
	page, _ := strconv.Atoi(values.Get("page")) // the first, if it is no number
	return query{strings.ToLower(strings.TrimSpace(values.Get("filter"))), values.Get("sort") == "lag", page}
}

// matches takes a filter that ends in a partition's number for that whole number: orders-1 is not orders-10.
func (q query) matches(partition string, others ...string) bool {
	partition = strings.ToLower(partition)
	if _, err := strconv.Atoi(q.filter[strings.LastIndex(q.filter, "-")+1:]); err == nil {
		topic := partition[:max(0, strings.LastIndex(partition, "-"))]
		if strings.HasSuffix(partition, q.filter) {
			return true
		}
		partition = topic
	}
	return slices.ContainsFunc(append(others, partition), func(s string) bool { return strings.Contains(strings.ToLower(s), q.filter) })
}

// state is all that the page draws.
type state struct {
	Status     health.Status      `json:"status"`
	Partitions int                `json:"partitions"`
	Lag        int64              `json:"lag"`
	LagTime    time.Duration      `json:"lag_time_ns"`
	Trend      trend              `json:"trend"`
	Consumers  []health.Consumer  `json:"consumers,omitempty"`
	Tasks      []appProblem       `json:"tasks,omitempty"`
	Maps       []topicMap         `json:"maps,omitempty"`
	Parked     parked             `json:"parked"`
	Rows       []row              `json:"rows,omitempty"`
	Matching   int                `json:"matching"`
	Page       int                `json:"page"`
	Pages      int                `json:"pages"`
	Trees      []node             `json:"trees,omitempty"`
	Failures   []telemetry.Notice `json:"failures,omitempty"`
	Rebalances []telemetry.Notice `json:"rebalances,omitempty"`
}

// appProblem is an application that has failed, or a task that waits for its restart.
type appProblem struct {
	Name   string        `json:"name"`
	Status health.Status `json:"status"`
	Reason string        `json:"reason"`
}

// topicMap is the status of each partition that a consumer has of a topic.
type topicMap struct {
	Consumer   string          `json:"consumer"`
	Topic      string          `json:"topic"`
	Partitions []int32         `json:"partitions"`
	Statuses   []health.Status `json:"statuses"`
}

type row struct {
	telemetry.Partition
	Consumer string        `json:"consumer"`
	Status   health.Status `json:"status"`
	Trend    trend         `json:"trend"`
}

func view(m *troupe.Monitor, o health.Options, past *history, q query) state {
	s := state{Status: health.Idle}
	s.Failures, s.Rebalances = m.Recent()
	var inApps []string
	for _, app := range m.Apps() {
		s.addApp(o.App(app))
		s.Trees, inApps = append(s.Trees, fold(app.Tree, q, appLevels)), append(inApps, app.Parts...)
	}
	addTree := func(c troupe.ClientSnapshot) {
		if !slices.Contains(inApps, c.Name) {
			s.Trees = append(s.Trees, rootOf(c, q))
		}
	}
	for _, c := range snapshots(m) {
		verdict := o.Consumer(c)
		s.Status = slices.MaxFunc([]health.Status{s.Status, verdict.Status}, health.Status.Compare)
		s.Consumers = append(s.Consumers, verdict)
		addTree(c.ClientSnapshot)
		for _, p := range c.Partitions {
			s.add(row{Partition: p, Consumer: c.Name, Status: o.Partition(p).Status}, q)
		}
	}
	for _, c := range m.Clients() {
		addTree(c.Snapshot())
	}
	s.turnTo(q)
	past.fill(&s)
	return s
}

func (s *state) addApp(a health.App) {
	s.Status = slices.MaxFunc([]health.Status{s.Status, a.Status}, health.Status.Compare)
	if a.Status == health.Failed {
		s.Tasks = append(s.Tasks, appProblem{"app", a.Status, a.Reason})
	}
	for _, t := range a.Restarting {
		s.Tasks = append(s.Tasks, appProblem{t.Name, health.Failing, "the task is being restarted: " + t.Reason})
	}
}

func (s *state) add(r row, q query) {
	s.Partitions++
	s.Lag, s.LagTime = s.Lag+max(0, r.Lag), max(s.LagTime, r.LagTime)
	if n := len(s.Maps); n == 0 || s.Maps[n-1].Consumer != r.Consumer || s.Maps[n-1].Topic != r.Topic {
		s.Maps = append(s.Maps, topicMap{Consumer: r.Consumer, Topic: r.Topic})
	}
	last := &s.Maps[len(s.Maps)-1]
	last.Partitions, last.Statuses = append(last.Partitions, r.TopicPartition.Partition), append(last.Statuses, r.Status)
	words := []string{r.Consumer, string(r.State), string(r.Status), string(r.Gate)}
	if r.Parked != nil {
		words = append(words, "parked")
	}
	if q.matches(r.String(), words...) {
		s.Parked.add(r)
		s.Rows = append(s.Rows, r)
	}
}

// turnTo keeps one page of the rows. Healthy ones rank alike, so that they do not change places as they work and rest.
func (s *state) turnTo(q query) {
	rank := func(r row) health.Status {
		return slices.MaxFunc([]health.Status{r.Status, health.Starting}, health.Status.Compare)
	}
	keysWait := func(r row) int {
		if r.Parked == nil && (r.Timers == nil || r.Timers.Failing == 0) {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(s.Rows, func(a, b row) int {
		if q.byLag {
			return cmp.Compare(b.Lag, a.Lag)
		}
		return cmp.Or(rank(b).Compare(rank(a)), keysWait(b)-keysWait(a))
	})
	s.Matching, s.Pages = len(s.Rows), max(1, (len(s.Rows)+rowsPerPage-1)/rowsPerPage)
	s.Page = min(max(q.page, 0), s.Pages-1)
	s.Rows = s.Rows[s.Page*rowsPerPage : min(len(s.Rows), (s.Page+1)*rowsPerPage)]
	for i, r := range s.Rows {
		if r.Parked != nil {
			s.Rows[i].Parked = &telemetry.Parked{Keys: r.Parked.Keys, Records: r.Parked.Records}
		}
		s.Rows[i].Failure = shortened(r.Failure)
		if t := r.Timers; t != nil {
			s.Rows[i].Timers = &telemetry.Timers{Keys: t.Keys, Failing: t.Failing, Failure: shortened(t.Failure)}
		}
	}
}

func shortened(f *telemetry.Failure) *telemetry.Failure {
	if f == nil {
		return nil
	}
	short := *f
	short.Error = brief.Text(short.Error)
	return &short
}

// node is an actor, with a count in place of the children that there is no room for.
type node struct {
	Name     string `json:"name"`
	State    string `json:"state"`
	Restarts int    `json:"restarts"`
	Error    string `json:"error,omitempty"`
	Children []node `json:"children,omitempty"`
	More     int    `json:"more,omitempty"`
}

func rootOf(c troupe.ClientSnapshot, q query) node {
	root := fold(c.Tree, q, 0)
	root.Name += " " + c.Name
	return root
}

// fold keeps, of many children, those that are searched for, then those that are in trouble or have been.
// In the top wholeLevels it keeps all.
func fold(n supervisor.Node, q query, wholeLevels int) node {
	folded := node{Name: n.Name, State: n.State, Restarts: n.Restarts, Error: brief.Text(n.LastError)}
	if len(n.Children) > mostLeaves && wholeLevels <= 0 {
		interest := func(child supervisor.Node) int {
			switch {
			case q.filter != "" && q.matches(child.Name):
				return 3
			case child.State != supervisor.StateRunning:
				return 2
			default:
				return min(1, child.Restarts)
			}
		}
		// The shorter name first puts orders-2 before orders-10.
		slices.SortStableFunc(n.Children, func(a, b supervisor.Node) int {
			return cmp.Or(cmp.Compare(interest(b), interest(a)), cmp.Compare(len(a.Name), len(b.Name)))
		})
		n.Children, folded.More = n.Children[:mostLeaves], len(n.Children)-mostLeaves
	}
	for _, child := range n.Children {
		folded.Children = append(folded.Children, fold(child, q, wholeLevels-1))
	}
	return folded
}
