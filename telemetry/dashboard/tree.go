package dashboard

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/brief"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/telemetry/health"
)

// node is an actor, with a count in place of the children that there is no room for.
type node struct {
	Name        string    `json:"name"`
	State       string    `json:"state"`
	Restarts    int       `json:"restarts"`
	RestartedAt time.Time `json:"restarted_at,omitzero"`
	Error       string    `json:"error,omitempty"`
	Trouble     *trouble  `json:"trouble,omitempty"`
	Children    []node    `json:"children,omitempty"`
	More        int       `json:"more,omitempty"`
}

// trouble is what keeps an actor from its work, though its supervisor sees it running.
type trouble struct {
	Status health.Status `json:"status"`
	Label  string        `json:"label"`
}

// marks has the trouble in one consumer's or client's tree, by the name of the supervisor and then of its child.
type marks map[string]map[string]*trouble

// forest gathers the trees of the consumers and clients, of which some belong in an application's.
type forest struct {
	query query
	parts []troupe.ClientSnapshot
	marks map[string]marks
}

func (f *forest) add(c troupe.ClientSnapshot) {
	f.parts, f.marks[c.Name] = append(f.parts, c), marks{"cluster": {}, "member": {}, "partitions": {}}
	for _, addr := range c.BrokersDown {
		f.marks[c.Name]["cluster"]["connection "+addr] = &trouble{health.Failing, "unreachable"}
	}
	if c.Reachable || c.Counts[telemetry.ConnectionFailed{}.Kind().Name] == 0 {
		return
	}
	for _, child := range c.Tree.Children { // the bootstrap addresses too
		for _, actor := range child.Children {
			if strings.HasPrefix(actor.Name, "connection ") {
				f.marks[c.Name]["cluster"][actor.Name] = &trouble{health.Failing, "unreachable"}
			}
		}
	}
}

func (f *forest) markConsumer(c troupe.Snapshot, o health.Options) {
	if len(c.MissingTopics) > 0 {
		f.marks[c.Name]["member"]["manager"] = &trouble{health.Stalled, "topic missing"}
	}
	for _, p := range c.Partitions {
		if problem := o.Partition(p); problem.Reason != "" {
			label := string(p.State)
			if p.State == telemetry.Running {
				label = string(problem.Status)
			}
			f.marks[c.Name]["partitions"][p.String()] = &trouble{problem.Status, label}
		}
	}
}

// grow returns the applications' trees, and then those that are in none of them.
func (f *forest) grow(apps []troupe.AppSnapshot) (trees []node) {
	var inApps []string
	for _, app := range apps {
		trees, inApps = append(trees, f.foldApp(app)), append(inApps, app.Parts...)
	}
	for _, c := range f.parts {
		if !slices.Contains(inApps, c.Name) {
			root := f.fold(c.Tree, f.marks[c.Name])
			root.Name += " " + c.Name
			trees = append(trees, root)
		}
	}
	return trees
}

// foldApp keeps every task and consumer.
func (f *forest) foldApp(app troupe.AppSnapshot) node {
	root := nodeOf(app.Tree)
	for _, branch := range app.Tree.Children {
		if branch.Name == "client" {
			root.Children = append(root.Children, f.fold(branch, f.marks[app.Parts[0]]))
			continue
		}
		folded := nodeOf(branch)
		for _, child := range branch.Children {
			var own marks
			for _, name := range app.Parts[1:] { // the monitor numbers a name that is taken
				if name == child.Name || own == nil && strings.HasPrefix(name, child.Name+"#") {
					own = f.marks[name]
				}
			}
			folded.Children = append(folded.Children, f.fold(child, own))
		}
		root.Children = append(root.Children, folded)
	}
	return root
}

func nodeOf(n supervisor.Node) node {
	return node{Name: n.Name, State: n.State, Restarts: n.Restarts, RestartedAt: n.RestartedAt, Error: brief.Text(n.LastError)}
}

// fold keeps, of many children, those that are searched for, then those that are in trouble or have been.
func (f *forest) fold(n supervisor.Node, marked marks) node {
	folded, troubles := nodeOf(n), maps.Clone(marked[n.Name])
	for _, child := range n.Children {
		c := f.fold(child, marked)
		c.Trouble = troubles[child.Name]
		folded.Children = append(folded.Children, c)
		delete(troubles, child.Name)
	}
	if n.Name == "partitions" { // one that is held before its restore has no worker yet
		for _, name := range slices.Sorted(maps.Keys(troubles)) {
			folded.Children = append(folded.Children, node{Name: name, State: supervisor.StateStarting, Trouble: troubles[name]})
		}
	}
	if len(folded.Children) > mostLeaves {
		// The shorter name first puts orders-2 before orders-10.
		slices.SortStableFunc(folded.Children, func(a, b node) int {
			return cmp.Or(cmp.Compare(f.interest(b), f.interest(a)), cmp.Compare(len(a.Name), len(b.Name)))
		})
		folded.Children, folded.More = folded.Children[:mostLeaves], len(folded.Children)-mostLeaves
	}
	return folded
}

func (f *forest) interest(n node) int {
	switch {
	case f.query.filter != "" && f.query.matches(n.Name):
		return 5
	case n.Trouble != nil && n.Trouble.Status == health.Failing:
		return 4
	case n.Trouble != nil && n.Trouble.Status == health.Stalled:
		return 3
	case n.Trouble != nil, n.State != supervisor.StateRunning:
		return 2
	}
	return min(1, n.Restarts)
}
