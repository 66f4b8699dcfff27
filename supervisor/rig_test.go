package supervisor_test

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/troupe-go/troupe/supervisor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	errBoom = errors.New("boom")
	// steady restarts a child after about a second, three times a minute.
	steady = supervisor.Policy{
		MaxRestarts: 3,
		Window:      time.Minute,
		Backoff:     supervisor.Backoff{Min: time.Second, Max: time.Second},
	}
)

// script is a message that a rig's actor runs.
type script func(actor.Context)

func crash(actor.Context) { panic(errBoom) }

func exit(kind supervisor.ReasonKind, err error) script {
	return func(ctx actor.Context) { supervisor.Exit(ctx, supervisor.Reason{Kind: kind, Err: err}) }
}

// on runs f on each message of type M.
func on[M any](f script) script {
	return func(ctx actor.Context) {
		if _, ok := ctx.Message().(M); ok {
			f(ctx)
		}
	}
}

// rig runs a tree on virtual time, and keeps a trace of it: "+a" when a starts,
// "-a" when it stops, "a:text" when it gets a string, and "kind(path)" for an event.
type rig struct {
	*testing.T
	tree    *supervisor.Tree
	logs    *observer.ObservedLogs
	handles map[string]*supervisor.Handle

	mu     sync.Mutex
	trace  []string
	events []supervisor.Event
}

func run(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(&rig{T: t, handles: map[string]*supervisor.Handle{}}) })
}

func (r *rig) note(line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trace = append(r.trace, line)
}

func (r *rig) noter(line string) func() { return func() { r.note(line) } }

// child describes an actor that traces itself, and then runs habits on every message.
func (r *rig) child(name string, policy supervisor.Policy, habits ...script) supervisor.Child {
	if r.handles[name] == nil {
		r.handles[name] = &supervisor.Handle{}
	}
	receive := func(ctx actor.Context) {
		switch msg := ctx.Message().(type) {
		case *actor.Started:
			r.note("+" + name)
		case *actor.Stopping:
			r.note("-" + name)
		case string:
			r.note(name + ":" + msg)
		case script:
			msg(ctx)
		}
		for _, habit := range habits {
			habit(ctx)
		}
	}
	return supervisor.Child{
		Name: name, Policy: policy, Handle: r.handles[name],
		New: func() actor.Actor { return actor.ReceiveFunc(receive) },
	}
}

func (r *rig) start(strategy supervisor.Strategy, children ...supervisor.Child) *supervisor.Supervisor {
	root := supervisor.New("root", strategy, children...)
	r.launch(root, func(e supervisor.Event) {
		r.note(e.Kind.String() + "(" + strings.TrimPrefix(e.Path, "root/") + ")")
		r.mu.Lock()
		defer r.mu.Unlock()
		r.events = append(r.events, e)
	})
	return root
}

func (r *rig) launch(root *supervisor.Supervisor, onEvent func(supervisor.Event)) {
	core, logs := observer.New(zap.DebugLevel)
	r.logs = logs
	r.tree = supervisor.Start(supervisor.NewSystem(zap.New(core)), root, onEvent)
	r.Cleanup(r.stop)
}

func (r *rig) stop() {
	r.tree.Stop()
	<-r.tree.Done()
}

func (r *rig) do(name string, s script) {
	r.Helper()
	if !r.handles[name].Send(s) {
		r.Fatalf("%s is not running", name)
	}
}

func (r *rig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) takeTrace() string {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	trace := strings.Join(r.trace, " ")
	r.trace = nil
	return trace
}

// expect checks the trace since the last check.
func (r *rig) expect(want string) {
	r.Helper()
	if got := r.takeTrace(); got != want {
		r.Fatalf("trace:\n got %q\nwant %q", got, want)
	}
}

func (r *rig) seen() []supervisor.Event {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.events)
}

// expectEnd waits for the tree's end, and checks that its error wraps each cause.
func (r *rig) expectEnd(causes ...error) {
	r.Helper()
	<-r.tree.Done()
	for _, cause := range causes {
		if !errors.Is(r.tree.Err(), cause) {
			r.Fatalf("Err() = %v, want %v", r.tree.Err(), cause)
		}
	}
}

// hang returns a script that blocks until release is called.
func hang() (block script, release func()) {
	gate := make(chan struct{})
	return func(actor.Context) { <-gate }, func() { close(gate) }
}

func sleep(d time.Duration) script { return func(actor.Context) { time.Sleep(d) } }

func with(p supervisor.Policy, t supervisor.RestartType) supervisor.Policy {
	p.Type = t
	return p
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s = %v, want %v", what, got, want)
	}
}
