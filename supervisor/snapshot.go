package supervisor

import (
	"cmp"
	"slices"
	"time"
)

// Node is one supervisor or actor in a snapshot.
type Node struct {
	Name string `json:"name"`
	// State is [StateRunning] or one of the constants beside it.
	State string `json:"state"`
	// Restarts counts the restarts that followed the child's own exits, since
	// its supervisor last started. Refund does not lower it.
	Restarts int `json:"restarts"`
	// RestartedAt is the time of the exit that led to the latest of them.
	RestartedAt time.Time `json:"restarted_at,omitzero"`
	LastError   string    `json:"last_error,omitempty"`
	// Children lists the static children in order, then the dynamic ones by name.
	Children []Node `json:"children,omitempty"`
}

// Snapshot describes the tree. Each supervisor's children are read at one
// instant; different supervisors are read one after another.
func (t *Tree) Snapshot() Node {
	root := t.root.overseer
	node := Node{Name: root.path}
	node.State, node.Children = root.snapshot()
	select {
	case <-t.done:
		node.State, node.LastError = StateStopped, errorText(t.Err())
	default:
	}
	return node
}

func (o *overseer) snapshot() (state string, children []Node) {
	o.mu.Lock()
	switch {
	case o.stopping:
		state = StateStopping
	case o.started:
		state = StateRunning
	default:
		state = StateStarting
	}
	states := o.children()
	children = make([]Node, len(states))
	errs, subtrees := make([]error, len(states)), make([]*overseer, len(states))
	for i, s := range states {
		children[i] = Node{Name: s.spec.Name, State: s.state, Restarts: s.restarts, RestartedAt: s.restartedAt}
		errs[i], subtrees[i] = s.lastErr, s.subtree
	}
	o.mu.Unlock()

	// Error methods are the application's code, so they run outside the lock.
	for i := range children {
		children[i].LastError = errorText(errs[i])
		if subtrees[i] != nil {
			_, children[i].Children = subtrees[i].snapshot()
		}
	}
	slices.SortFunc(children[len(o.static):], func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	return state, children
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
