package dashboard

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/brief"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/telemetry/health"
)

// The page is given only what it shows, so that it stays quick with any number of partitions.
const (
	rowsPerPage = 25
	mostLeaves  = 8
	mostAlerts  = 6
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
	Status     health.Status `json:"status"`
	Partitions int           `json:"partitions"`
	Lag        int64         `json:"lag"`
	LagTime    time.Duration `json:"lag_time_ns"`
	Trend      trend         `json:"trend"`
	// LagUnknown counts the partitions that Lag leaves out. They and the totals above are the process's own.
	LagUnknown int                `json:"lag_unknown"`
	Consumers  []consumer         `json:"consumers,omitempty"`
	Alerts     []alert            `json:"alerts,omitempty"`
	MoreAlerts int                `json:"more_alerts"`
	Members    []member           `json:"members,omitempty"`
	Maps       []topicMap         `json:"maps,omitempty"`
	Parked     parked             `json:"parked"`
	Rows       []row              `json:"rows,omitempty"`
	Matching   int                `json:"matching"`
	Page       int                `json:"page"`
	Pages      int                `json:"pages"`
	Trees      []node             `json:"trees,omitempty"`
	Failures   []telemetry.Notice `json:"failures,omitempty"`
	Rebalances []telemetry.Notice `json:"rebalances,omitempty"`

	all []cell
}

type consumer struct {
	Name        string `json:"name"`
	Rebalancing bool   `json:"rebalancing,omitempty"`
}

type cell struct {
	owned
	status health.Status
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
	// Owner is empty unless the partition is another member's. Quiet says that the row may be out of date.
	Owner string `json:"owner,omitempty"`
	Quiet bool   `json:"quiet,omitempty"`
}

func view(ctx context.Context, m *troupe.Monitor, o health.Options, past *history, q query) state {
	groups := readGroups(ctx, m) // first, since it may wait
	s, trees := state{Status: health.Idle}, forest{query: q, marks: map[string]marks{}}
	s.Failures, s.Rebalances = m.Recent()
	consumers := snapshots(m)
	for _, c := range consumers {
		verdict := o.Consumer(c)
		s.Consumers = append(s.Consumers, consumer{c.Name, verdict.Rebalancing})
		s.addConsumer(c, verdict)
		trees.add(c.ClientSnapshot)
		trees.markConsumer(c, o)
		for _, p := range c.Partitions {
			s.count(p)
			s.add(row{Partition: p, Consumer: c.Name, Status: o.Partition(p).Status}, q)
		}
	}
	for _, g := range groups {
		s.addGroup(g, o, q)
	}
	for _, c := range m.Clients() {
		snapshot := c.Snapshot()
		verdict := o.Client(snapshot)
		s.alert(alert{Source: verdict.Name, Status: verdict.Status, Reason: verdict.Reason})
		trees.add(snapshot)
	}
	apps := m.Apps()
	for _, app := range apps {
		s.addApp(o.App(app))
	}
	s.Trees = trees.grow(apps)
	s.rankAlerts()
	s.drawMaps()
	s.turnTo(q)
	past.fill(&s)
	return s
}

// count adds one of the process's own partitions to its totals.
func (s *state) count(p telemetry.Partition) {
	s.Partitions++
	s.Lag, s.LagTime = s.Lag+max(0, p.Lag), max(s.LagTime, p.LagTime)
	if p.Unreachable {
		s.LagUnknown++
	}
}

func (s *state) add(r row, q query) {
	s.all = append(s.all, cell{owned{r.Consumer, r.TopicPartition}, r.Status})
	words := []string{r.Consumer, r.Owner, string(r.State), string(r.Status), string(r.Gate)}
	if r.Parked != nil {
		words = append(words, "parked")
	}
	if q.matches(r.String(), words...) {
		s.Parked.add(r)
		s.Rows = append(s.Rows, r)
	}
}

// drawMaps joins the partitions of all members, so that a square keeps its place when its partition moves.
func (s *state) drawMaps() {
	slices.SortFunc(s.all, func(a, b cell) int { return a.compare(b.owned) })
	for _, c := range s.all {
		if n := len(s.Maps); n == 0 || s.Maps[n-1].Consumer != c.consumer || s.Maps[n-1].Topic != c.Topic {
			s.Maps = append(s.Maps, topicMap{Consumer: c.consumer, Topic: c.Topic})
		}
		last := &s.Maps[len(s.Maps)-1]
		last.Partitions, last.Statuses = append(last.Partitions, c.Partition), append(last.Statuses, c.status)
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
	slices.SortFunc(s.Rows, func(a, b row) int {
		byName := owned{a.Consumer, a.TopicPartition}.compare(owned{b.Consumer, b.TopicPartition})
		if q.byLag {
			return cmp.Or(cmp.Compare(b.Lag, a.Lag), byName)
		}
		return cmp.Or(rank(b).Compare(rank(a)), keysWait(b)-keysWait(a), byName)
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
