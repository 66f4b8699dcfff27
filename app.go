package troupe

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/supervisor"
)

// App runs consumers, tasks and the application's own actors under one supervision tree, with one [Client] and one
// [Monitor]. Make one with [LoadApp] or [NewApp], give each name in its config its code, and call Run.
// Its methods are safe on any goroutine.
type App struct {
	// Config may be changed until Run is called, such as to add a Logger.
	Config AppConfig

	mu       sync.Mutex
	handlers map[string]Handler
	tasks    []task
	// problems are those of the calls that added the above.
	problems schema.Problems
	run      atomic.Pointer[appRun]
}

// task is a function, or else an actor.
type task struct {
	name     string
	run      func(context.Context) error
	newActor func() actor.Actor
	handle   *supervisor.Handle
}

// NewApp returns an application with these settings. Run checks them.
func NewApp(cfg AppConfig) *App { return &App{Config: cfg} }

// LoadApp reads an application's YAML file, by the rules of [LoadConfig], and validates it.
func LoadApp(path string) (*App, error) {
	cfg, err := schema.ReadFile[AppConfig](path)
	if err == nil {
		err = cfg.Validate()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return NewApp(cfg), nil
}

// Consume gives the consumer of that name its handler. A consumer that fails because one of its actors has spent its
// restarts is restarted, under restart.consumer. Any other failure stops the application.
func (a *App) Consume(name string, handler Handler) {
	defer a.lockToAdd()()
	_, repeated := a.handlers[name]
	a.problems.Check(!repeated, "consumers."+name, "was given a handler twice")
	if a.handlers == nil {
		a.handlers = map[string]Handler{}
	}
	a.handlers[name] = handler
}

// Go gives the task of that name its function, which should return soon after ctx ends. If it panics or returns an
// error it is restarted under its policy, and a [Terminal] error stops the application. Tasks start in the order of
// these calls, before the consumers, and stop in reverse, after them.
func (a *App) Go(name string, run func(ctx context.Context) error) { a.add(task{name: name, run: run}) }

// Spawn is [App.Go] for a protoactor actor, which newActor makes anew for each restart. The handle sends to the current one.
func (a *App) Spawn(name string, newActor func() actor.Actor) *supervisor.Handle {
	handle := new(supervisor.Handle)
	a.add(task{name: name, newActor: newActor, handle: handle})
	return handle
}

func (a *App) add(t task) {
	defer a.lockToAdd()()
	a.problems.Check(!a.hasTask(t.name), "tasks."+t.name, "was given its code twice")
	a.problems.Check(t.run != nil || t.newActor != nil, "tasks."+t.name, "was given a nil function")
	a.tasks = append(a.tasks, t)
}

func (a *App) hasTask(name string) bool {
	return slices.ContainsFunc(a.tasks, func(t task) bool { return t.name == name })
}

func (a *App) lockToAdd() (unlock func()) {
	a.mu.Lock()
	if a.run.Load() != nil {
		a.mu.Unlock()
		panic("troupe: Consume, Go and Spawn must be called before App.Run")
	}
	return a.mu.Unlock
}

// Run runs the application until ctx ends, or until a failure that no restart mends. Then the consumers drain side by
// side, the tasks stop in reverse, and the client flushes and closes. The error is a bad config, that failure, or what
// the stop left undone. A broker that is down is no error: Run waits for it. It may be called only once.
//
// The contexts of handlers and tasks have the values of ctx, but not its cancellation.
func (a *App) Run(ctx context.Context) error {
	run, err := a.prepare(ctx)
	if err != nil {
		return err
	}
	return run.until(ctx)
}

func (a *App) prepare(ctx context.Context) (*appRun, error) {
	a.Monitor() // makes one, if the config has none
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.run.Load() != nil {
		return nil, errors.New("App.Run was called a second time; make a new App")
	}
	if err := errors.Join(slices.Concat(a.problems, a.unmatched(), a.Config.problems(a.handlers))...); err != nil {
		return nil, err
	}
	run := newAppRun(context.WithoutCancel(ctx), a.Config, a.handlers, a.tasks)
	a.run.Store(run)
	return run, nil
}

// unmatched lists the names that have settings and no code, and the reverse.
func (a *App) unmatched() (p schema.Problems) {
	for _, name := range slices.Sorted(maps.Keys(a.Config.Consumers)) {
		_, ok := a.handlers[name]
		p.Check(ok, "consumers."+name, "has no handler; call App.Consume with this name, or remove it")
	}
	for _, name := range slices.Sorted(maps.Keys(a.handlers)) {
		_, ok := a.Config.Consumers[name]
		p.Check(ok, "consumers."+name, "is missing, though App.Consume was called with this name; add it")
	}
	for _, name := range slices.Sorted(maps.Keys(a.Config.Tasks)) {
		p.Check(a.hasTask(name), "tasks."+name, "has no code; call App.Go or App.Spawn with this name, or remove it")
	}
	for _, t := range a.tasks {
		_, ok := a.Config.Tasks[t.name]
		p.Check(ok, "tasks."+t.name, "is missing, though App.Go or App.Spawn was called with this name; add it, with {} for the default policy")
	}
	p.Check(len(p)+len(a.handlers)+len(a.tasks) > 0, "consumers", "an application needs at least one consumer or task")
	return p
}

// Monitor returns Config.Monitor, which it makes if there is none. It lists the application once that runs.
func (a *App) Monitor() *Monitor {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.Config.Monitor == nil {
		a.Config.Monitor = new(Monitor)
	}
	return a.Config.Monitor
}

// Client returns the application's client, which Run makes before any task or handler is called, and closes last.
// Until then it is nil.
func (a *App) Client() *Client {
	if run := a.run.Load(); run != nil {
		return run.client
	}
	return nil
}

// Consumer returns the latest run of the named consumer, or nil if it has had none. Each restart makes a new one.
func (a *App) Consumer(name string) *Consumer {
	if run := a.run.Load(); run != nil && run.consumers[name] != nil {
		return run.consumers[name].latest.Load()
	}
	return nil
}

// Snapshot returns the application's state. It is empty before Run.
func (a *App) Snapshot() AppSnapshot {
	if run := a.run.Load(); run != nil {
		return run.snapshot()
	}
	return AppSnapshot{}
}

// Kill crashes the actor at a path of the Snapshot's tree, such as "app/consumers/billing", to test recovery. It
// reports whether there was one.
func (a *App) Kill(path string) bool {
	run := a.run.Load()
	return run != nil && run.kill(path)
}
