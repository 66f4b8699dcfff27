package health

import (
	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/brief"
	"github.com/troupe-go/troupe/supervisor"
)

// App is the health of a [troupe.App], apart from its consumers'.
type App struct {
	Status Status `json:"status"`
	// Reason explains a Status that is not one of its tasks'.
	Reason string `json:"reason,omitempty"`
	// Restarting lists the tasks and actors that wait for a restart.
	Restarting []Task `json:"restarting,omitempty"`
}

// Task is a task or an actor that has failed, and why.
type Task struct {
	Name     string `json:"name"`
	Restarts int    `json:"restarts"`
	Reason   string `json:"reason"`
}

// App judges one application's snapshot.
func (Options) App(s troupe.AppSnapshot) App {
	a := App{Status: Idle}
	switch {
	case s.Tree.LastError != "":
		return App{Status: Failed, Reason: brief.Text(s.Tree.LastError)}
	case s.Tree.State == supervisor.StateStopping, s.Tree.State == supervisor.StateStopped:
		a.Reason = "it is stopping"
	case !s.Running:
		a.Status, a.Reason = Starting, "it is starting its tasks and consumers"
	}
	for _, t := range s.Tasks {
		// A permanent task also restarts after it has returned nil.
		if t.LastError != "" && (t.State == supervisor.StateRestarting || t.State == supervisor.StateHeld) {
			a.Status, a.Restarting = Failing, append(a.Restarting, Task{t.Name, t.Restarts, brief.Text(t.LastError)})
		}
	}
	return a
}
