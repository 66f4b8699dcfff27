package supervisor

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/troupe-go/troupe/internal/apperr"
)

var (
	// ErrBudgetSpent is wrapped, beside the last cause, by the error of a child
	// that needed more restarts than its [Policy] allows.
	ErrBudgetSpent = errors.New("restart budget spent")
	// ErrKilled is the cause of a crash that [Tree.Kill] asked for.
	ErrKilled = errors.New("killed")
)

// ReasonKind is the class of an exit.
type ReasonKind int

const (
	// Normal means that the actor finished its work.
	Normal ReasonKind = iota
	// Shutdown means that the actor was told to stop.
	Shutdown
	// Terminal is a failure that no restart can mend. It ends each supervisor
	// above the actor, up to the first [Child] that has a GaveUp.
	Terminal
	// Crash is a failure that a restart may mend, such as a panic.
	Crash
)

// String returns the kind's name in lower case.
func (k ReasonKind) String() string {
	return nameOf(int(k), "normal", "shutdown", "terminal", "crash")
}

func nameOf(value int, names ...string) string {
	if value < 0 || value >= len(names) {
		return fmt.Sprintf("unknown(%d)", value)
	}
	return names[value]
}

// Reason says why an incarnation ended.
type Reason struct {
	Kind ReasonKind
	// Err is the cause. In an [Event] it is never nil for Terminal and Crash.
	Err error
	// Stack is where the actor panicked, if it did.
	Stack []byte
}

func (r Reason) failed() bool { return r.Kind == Terminal || r.Kind == Crash }

// cause is Err, or failing that a description of the exit.
func (r Reason) cause() error {
	if r.Err != nil {
		return r.Err
	}
	return fmt.Errorf("actor exited (%s)", r.Kind)
}

// completed fills in what the maker of a failure left out.
func (r Reason) completed() Reason {
	if !r.failed() {
		return r
	}
	r.Err = r.cause()
	if r.Stack == nil {
		r.Stack = stackOf(r.Err)
	}
	return r
}

func stackOf(err error) []byte {
	if p, ok := errors.AsType[*PanicError](err); ok {
		return p.Stack
	}
	return nil
}

// PanicError is a panic, or a call of runtime.Goexit, as an error.
type PanicError struct {
	// Stack is the stack of the goroutine that panicked.
	Stack []byte

	text  string
	cause error
}

// Error describes the panic, without the stack.
func (e *PanicError) Error() string { return e.text }

// Unwrap lets [errors.Is] and [errors.As] find the panic's value, if that was an error.
func (e *PanicError) Unwrap() error { return e.cause }

// Recovered turns the result of recover into a [*PanicError]; nil stands for
// runtime.Goexit. Call it in the deferred function, where the stack still shows
// the panic. The text of an error or a string is kept. Any other value may be
// the application's data, so only its type is.
func Recovered(v any) error {
	e := &PanicError{Stack: debug.Stack()}
	switch v := v.(type) {
	case nil:
		e.text = "runtime.Goexit was called"
	case error:
		cause := apperr.Seal(v)
		e.text, e.cause = "panic: "+cause.Error(), cause
	case string:
		e.text = "panic: " + v
	default:
		e.text = fmt.Sprintf("panic with a value of type %T", v)
	}
	return e
}

// Guard calls f, and then failed, with a [*PanicError], if f did not return. After a
// runtime.Goexit the goroutine still ends.
func Guard(f func(), failed func(error)) {
	returned := false
	defer func() {
		if !returned {
			failed(Recovered(recover()))
		}
	}()
	f()
	returned = true
}

// Contain runs the application's code on a goroutine of its own, and delivers
// its error. A panic or a runtime.Goexit arrives as a [*PanicError]. Any other error
// arrives wrapped, so that its methods cannot panic; look into it with [errors.Is] and [errors.As].
func Contain(work func() error) <-chan error {
	outcome := make(chan error, 1)
	go Guard(func() { outcome <- apperr.Seal(work()) }, func(err error) { outcome <- err })
	return outcome
}
