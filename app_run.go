package troupe

// An application's tree. It starts from the top down, and stops from the bottom up.
//
//	app                 one_for_one
//	├── client          never restarts, since tasks and handlers keep it
//	├── tasks           one_for_one, in the order of the calls of Go and Spawn
//	│   └── task × n
//	└── consumers       one_for_one, dynamic, so that they start and drain side by side
//	    └── consumer × n
//
// The client and each consumer are a function that runs that one's own tree; see tree.go.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe/internal/partitionworker/core"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/supervisor"
)

const (
	clientPath    = "app/client"
	tasksPath     = "app/tasks/"
	consumersPath = "app/consumers/"
	// stopMargin lets the client and the consumers, whose stops have deadlines of their own, meet those first.
	stopMargin = time.Minute
)

// appRun is an [App] from the call of Run on.
type appRun struct {
	base      context.Context
	client    *Client
	consumers map[string]*appConsumer
	root      *supervisor.Supervisor
	// tree is nil for a moment at the start.
	tree       atomic.Pointer[supervisor.Tree]
	unregister func()

	mu sync.Mutex
	// unclean holds, by path, the error of each child whose latest run was stopped and did not end well.
	unclean map[string]error
}

// newAppRun starts the client, and describes the rest. cfg has been validated.
func newAppRun(base context.Context, cfg AppConfig, handlers map[string]Handler, tasks []task) *appRun {
	r := &appRun{base: base, consumers: map[string]*appConsumer{}, unclean: map[string]error{}}
	var none schema.Problems
	s := cfg.resolved(&none)
	// The monitor lists the application first, so that a client alone never passes for a process that is ready.
	r.unregister = s.Monitor.addApp(r)
	r.client = startClient(s)

	var children []supervisor.Child
	for _, t := range tasks {
		child := supervisor.Child{Name: t.name, New: t.newActor, Handle: t.handle, Policy: cfg.taskPolicy(&none, t.name), StopTimeout: s.DrainTimeout}
		if t.run != nil {
			child.New = supervisor.Func(r.supervised(tasksPath+t.name, t.run, func(err error) bool { return !core.Classify(err).Terminal }))
		}
		children = append(children, child)
	}
	consumers := supervisor.New("consumers", supervisor.OneForOne)
	for _, name := range slices.Sorted(maps.Keys(handlers)) {
		c := &appConsumer{name: name, cfg: cfg.Consumer(name), handler: handlers[name], ownProducer: cfg.hasOwnProducer(name), app: r}
		own := c.cfg.resolved(&none)
		c.cfg.Client, r.consumers[name] = r.client, c
		consumers.Add(supervisor.Child{
			Name: name, New: supervisor.Func(r.supervised(consumersPath+name, c.run, isPassing)),
			Policy: own.Restart.Consumer, StopTimeout: 2*own.DrainTimeout + stopMargin,
		})
	}
	r.root = supervisor.New("app", supervisor.OneForOne,
		supervisor.Child{
			Name: "client", New: supervisor.Func(r.supervised(clientPath, r.keepClient, func(error) bool { return false })),
			Policy: neverRestart, StopTimeout: s.DrainTimeout + stopMargin,
		},
		supervisor.New("tasks", supervisor.OneForOne, children...).Child(neverRestart),
		consumers.Child(neverRestart),
	)
	return r
}

// until runs the tree until it fails, or until ctx ends and it has stopped.
func (r *appRun) until(ctx context.Context) error {
	tree := r.client.settings.launchTree(r.root, r.client.bus) // an actor that cannot start must not delay a stop
	r.tree.Store(tree)
	defer context.AfterFunc(ctx, tree.Stop)()
	<-tree.Done()
	_ = r.closeClient() // the tree has done so and has the error, unless it ended before that child began

	r.mu.Lock()
	defer r.mu.Unlock()
	errs := []error{tree.Err()}
	for _, path := range slices.Sorted(maps.Keys(r.unclean)) {
		errs = append(errs, r.unclean[path])
	}
	err := errors.Join(errs...)
	if err == nil {
		r.unregister()
		for _, c := range r.consumers {
			r.client.settings.Monitor.Forget(c.latest.Load()) // it may have been waiting for a restart
		}
	}
	return err
}

// supervised adapts a function to the supervisor. passing says which of its errors a restart may mend.
func (r *appRun) supervised(path string, run func(context.Context) error, passing func(error) bool) func(context.Context) supervisor.Reason {
	return func(life context.Context) supervisor.Reason {
		ctx, cancel := context.WithCancel(r.base)
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		// This stands only if run never returns, and is abandoned.
		r.setUnclean(path, fmt.Errorf("%s: %w", path, ErrDrainTimeout))
		err := <-supervisor.Contain(func() error { return run(ctx) })
		r.setUnclean(path, nil)
		// A consumer's error is never the mere end of its context, even if it wraps that.
		if err == nil || life.Err() != nil && errors.Is(err, context.Canceled) && strings.HasPrefix(path, tasksPath) {
			return supervisor.Reason{Kind: supervisor.Normal}
		}
		reason := supervisor.Reason{Kind: supervisor.Terminal, Err: fmt.Errorf("%s: %w", path, err)}
		if life.Err() != nil {
			r.setUnclean(path, reason.Err) // the supervisor asked for this stop, and takes no other reason for it
		} else if passing(err) {
			reason.Kind = supervisor.Crash
		}
		return reason
	}
}

func (r *appRun) setUnclean(path string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unclean[path] = err
}

// keepClient closes the client once ctx ends. Any earlier end of the client is an error.
func (r *appRun) keepClient(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return r.closeClient()
	case <-r.client.done:
		return cmp.Or(r.client.tree.Err(), ErrClosed)
	}
}

// closeClient gives what is unsent drain_timeout.
func (r *appRun) closeClient() error {
	ctx, cancel := context.WithTimeout(r.base, max(r.client.settings.DrainTimeout, time.Second))
	defer cancel()
	return r.client.Close(ctx)
}

func (r *appRun) ended() bool {
	tree := r.tree.Load()
	if tree == nil {
		return false
	}
	select {
	case <-tree.Done():
		return true
	default:
		return false
	}
}

// AppSnapshot is an application's state at one moment.
type AppSnapshot struct {
	// Tree is the whole tree, with the actors of the client and of each consumer.
	Tree supervisor.Node `json:"tree"`
	// Tasks is the part of Tree that has the tasks and the application's own actors.
	Tasks []supervisor.Node `json:"-"`
	// Parts has the names that the client and the consumers have in the Monitor.
	Parts []string `json:"parts"`
	// Running says that every task and consumer has been started, and that the application is not stopping.
	Running bool `json:"running"`
}

func (r *appRun) snapshot() AppSnapshot {
	tree := r.tree.Load()
	if tree == nil {
		return AppSnapshot{Tree: supervisor.Node{Name: "app", State: supervisor.StateStarting}}
	}
	s := AppSnapshot{Tree: tree.Snapshot(), Parts: []string{r.client.name}}
	client, tasks, consumers := &s.Tree.Children[0], s.Tree.Children[1], s.Tree.Children[2].Children
	client.Children, s.Tasks = r.client.Tree().Children, tasks.Children
	for i := range consumers {
		if c := r.consumers[consumers[i].Name].latest.Load(); c != nil {
			<-c.started
			consumers[i].Children, s.Parts = c.tree.Snapshot().Children, append(s.Parts, c.name)
		}
	}
	s.Running = s.Tree.State == supervisor.StateRunning
	for _, c := range r.consumers {
		s.Running = s.Running && c.latest.Load() != nil
	}
	return s
}

func (r *appRun) kill(path string) bool {
	if below, ok := strings.CutPrefix(path, clientPath+"/"); ok {
		return r.client.Kill("client/" + below)
	}
	for name, c := range r.consumers {
		if below, ok := strings.CutPrefix(path, consumersPath+name+"/"); ok {
			latest := c.latest.Load()
			return latest != nil && latest.Kill("consumer/"+below)
		}
	}
	tree := r.tree.Load()
	return tree != nil && tree.Kill(path)
}
