//go:build unix

// Package fleet runs copies of a test binary as the members of a group, so that a test can kill and freeze them.
package fleet

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/troupe-go/troupe/internal/rig"
)

// specVariable makes the test binary a member. Its value is the member's spec, in JSON.
const specVariable = "TROUPE_TEST_MEMBER"

// News is a line that a member prints.
type News string

// Assigned is what a member must print when it gains partitions.
const Assigned News = "assigned"

// Main is for TestMain. In a member it calls run, whose context ends once the standard input closes, so that no member
// outlives its test.
func Main[S any](m *testing.M, run func(context.Context, S) error) {
	encoded, isMember := os.LookupEnv(specVariable)
	if !isMember {
		m.Run()
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	var spec S
	err := json.Unmarshal([]byte(encoded), &spec)
	if err == nil {
		err = run(ctx, spec)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// Eventually has the patience for a full-size run on a busy machine.
func Eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(8 * time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if t.Failed() || time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Member is one process.
type Member struct {
	Slot    string
	process *os.Process
	exited  chan struct{}
	killed  atomic.Bool
}

// Kill is kill -9.
func (m *Member) Kill() {
	m.killed.Store(true)
	_ = m.process.Kill() // it fails only if the process has ended
	<-m.exited
}

// Fleet starts members, and keeps what they print.
type Fleet[S any] struct {
	t       *testing.T
	specOf  func(slot string) S
	started []*Member
	reports rig.Log[report]
}

type report struct {
	from *Member
	news News
}

// New returns a fleet that calls specOf for each member that it starts.
func New[S any](t *testing.T, specOf func(slot string) S) *Fleet[S] {
	return &Fleet[S]{t: t, specOf: specOf}
}

// Start fails the test if the member ends before it is killed.
func (f *Fleet[S]) Start(slot string) *Member {
	t := f.t
	encoded, err := json.Marshal(f.specOf(slot))
	rig.Is(t, err, nil)
	cmd := exec.Command(os.Args[0]) //nolint:gosec,noctx // It is this program, which Kill ends.
	cmd.Env, cmd.Stderr = append(os.Environ(), specVariable+"="+string(encoded)), t.Output()
	_, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	rig.Is(t, errors.Join(inErr, outErr, cmd.Start()), nil)
	m := &Member{Slot: slot, process: cmd.Process, exited: make(chan struct{})}
	go func() {
		defer close(m.exited)
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			f.reports.Add(report{m, News(lines.Text())})
		}
		if err := cmd.Wait(); !m.killed.Load() {
			t.Errorf("member %s ended by itself: %v", slot, err)
		}
	}()
	t.Cleanup(m.Kill)
	f.started = append(f.started, m)
	return m
}

// Restart kills a member, and starts another in its slot.
func (f *Fleet[S]) Restart(m *Member) {
	m.Kill()
	f.Start(m.Slot)
}

// Freeze stops a member until the group has gone on without it, and has been joined by another in a new slot.
func (f *Fleet[S]) Freeze(m *Member, newSlot string) (wake func()) {
	rig.Is(f.t, m.process.Signal(syscall.SIGSTOP), nil)
	joiner := f.Start(newSlot)
	f.await(0, func(r report) bool { return r == report{joiner, Assigned} })
	return func() { rig.Is(f.t, m.process.Signal(syscall.SIGCONT), nil) }
}

// await returns the living member that made the first report that matches, from the one with an index on.
func (f *Fleet[S]) await(from int, matches func(report) bool) (m *Member) {
	f.t.Helper()
	Eventually(f.t, "a member's report", func() bool {
		for _, r := range f.reports.All()[from:] {
			if matches(r) && !r.from.killed.Load() {
				m = r.from
				return true
			}
		}
		return false
	})
	return m
}

// Next runs cause, and returns the first member to report some news from then on.
func (f *Fleet[S]) Next(n News, cause func()) *Member {
	f.t.Helper()
	from := len(f.reports.All())
	cause()
	return f.await(from, func(r report) bool { return r.news == n })
}

// Await runs cause, and waits for a member to report some news from then on.
func (f *Fleet[S]) Await(m *Member, n News, cause func()) {
	f.t.Helper()
	from := len(f.reports.All())
	cause()
	f.await(from, func(r report) bool { return r == report{m, n} })
}

// Count returns how often members have reported some news.
func (f *Fleet[S]) Count(n News) (count int) {
	for _, r := range f.reports.All() {
		if r.news == n {
			count++
		}
	}
	return count
}

// KillAll kills every member.
func (f *Fleet[S]) KillAll() {
	for _, m := range f.started {
		m.Kill()
	}
}
