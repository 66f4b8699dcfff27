// Package application_test tests that the code and the errors that an application supplies, handlers aside,
// cannot crash or stall Troupe.
package application_test

import (
	"context"
	"errors"
	"net/url"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// circular is an error that wraps itself.
type circular struct{}

func (circular) Error() string   { return "round and round" }
func (c circular) Unwrap() error { return c }

// nilPointer is an error whose methods all panic.
var nilPointer error = (*url.Error)(nil)

// fault is one way for an application's function to go wrong. The error that reports it contains want.
type fault struct {
	name   string
	commit func() error
	want   string
}

var (
	badErrors = []fault{
		{"a nil pointer", func() error { return nilPointer }, "*url.Error"},
		{"a circular error", func() error { return circular{} }, "round and round"},
	}
	panics = []fault{
		{"a panic with a nil pointer", func() error { panic(nilPointer) }, "panic"},
		{"a panic with a circular error", func() error { panic(circular{}) }, "panic"},
		{"a panic with a circular value", func() error {
			value := map[string]any{}
			value["self"] = value
			panic(value)
		}, "panic"},
	}
	goexit = []fault{{"Goexit", func() error { runtime.Goexit(); return nil }, ""}}
)

// virtual runs a test in virtual time, on a topic of two partitions with ten records each.
func virtual(t *testing.T, test func(*testing.T, *rig.Rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, testcluster.Virtual(t), 2)
		r.Feed(10)
		test(t, r)
	})
}

func withEach(t *testing.T, faults []fault, test func(*testing.T, *rig.Rig, fault)) {
	for _, f := range faults {
		t.Run(f.name, func(t *testing.T) { virtual(t, func(t *testing.T, r *rig.Rig) { test(t, r, f) }) })
	}
}

// reports checks that err describes the fault, and that looking into it is safe.
func (f fault) reports(t *testing.T, err error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), f.want) || errors.Is(err, troupe.ErrClosed) {
		t.Errorf("got the error %v, want one with %q", err, f.want)
	}
}

// hang returns a function that blocks until the test ends.
func hang(t *testing.T) func() {
	released := make(chan struct{})
	t.Cleanup(func() { close(released) })
	return func() { <-released }
}

var accept = troupe.Each(func(context.Context, troupe.Record) error { return nil })

// finishes checks that a consumer reads all of the topic, commits it, and stops cleanly.
func finishes(t *testing.T, r *rig.Rig, m *rig.Member) {
	t.Helper()
	m.CatchUp()
	m.Close()
	rig.Equal(t, "committed", r.Offsets(), r.Ends(r.Topic))
}
