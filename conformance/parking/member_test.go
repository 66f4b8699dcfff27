//go:build unix

package parking_test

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

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

// memberVariable makes the test binary a member of the group. Its value is a memberSpec.
const memberVariable = "TROUPE_TEST_PARKING_MEMBER"

type memberSpec struct {
	Brokers                         []string
	Group, In, Out, TransactionalID string
	// The records of a broken key fail from the number on that is the size of BrokenFile, if that exists.
	// A try of a parked record that passes takes TryTime.
	BrokenFile string
	TryTime    time.Duration
}

// news is a line that a member prints.
type news string

const (
	assigned news = "assigned"
	parked   news = "parked"
	draining news = "draining"
	resumed  news = "resumed"
)

func TestMain(m *testing.M) {
	encoded, isMember := os.LookupEnv(memberVariable)
	if !isMember {
		m.Run()
	} else if err := runMember(encoded); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// runMember copies records. It stops once its standard input closes, so that it cannot outlive the test.
func runMember(encoded string) error {
	var spec memberSpec
	if err := json.Unmarshal([]byte(encoded), &spec); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	cfg := troupe.Config{Brokers: spec.Brokers, Group: spec.Group, Topics: []string{spec.In}, Concurrency: 8}
	cfg.Membership = troupe.MembershipConfig{SessionTimeout: 2 * time.Second, HeartbeatInterval: 200 * time.Millisecond}
	cfg.Failure = troupe.FailureConfig{Then: troupe.Park, Backoff: troupe.Backoff{Min: 10 * time.Millisecond, Max: 500 * time.Millisecond}}
	cfg.Producer = troupe.ProducerConfig{TransactionalID: spec.TransactionalID, TransactionTimeout: 3 * time.Second}
	cfg.Commit.Interval = 200 * time.Millisecond
	cfg.Subscribers = append(cfg.Subscribers, func(e telemetry.Event) {
		switch e.(type) {
		case telemetry.Assigned:
			fmt.Println(assigned)
		case telemetry.KeyParked:
			fmt.Println(parked)
		case telemetry.KeyResumed:
			fmt.Println(resumed)
		}
	})
	return troupe.Run(ctx, cfg, troupe.Each(func(ctx context.Context, r troupe.Record) error {
		if number(r.Key) < brokenKeys {
			if file, err := os.Stat(spec.BrokenFile); err == nil && int64(number(r.Value)) >= file.Size() {
				return errors.New("the key is broken")
			}
		}
		if _, _, isTry := troupe.Requeued(ctx); isTry {
			fmt.Println(draining)
			time.Sleep(spec.TryTime)
		}
		return troupe.Emit(ctx, r, troupe.To(spec.Out).Partition(r.Partition), troupe.Message{Key: r.Key, Value: r.Value})
	}))
}

// member is one process.
type member struct {
	slot    string
	process *os.Process
	exited  chan struct{}
	killed  atomic.Bool
}

// group starts members, and keeps what they print.
type group struct {
	t       *testing.T
	spec    memberSpec
	exact   bool
	reports rig.Log[report]
}

type report struct {
	from *member
	news news
}

func (g *group) start(slot string) *member {
	t, spec := g.t, g.spec
	if g.exact {
		spec.TransactionalID = spec.Group + slot
	}
	encoded, err := json.Marshal(spec)
	rig.Is(t, err, nil)
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), memberVariable+"="+string(encoded)), t.Output()
	_, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	rig.Is(t, errors.Join(inErr, outErr, cmd.Start()), nil)
	m := &member{slot: slot, process: cmd.Process, exited: make(chan struct{})}
	go func() {
		defer close(m.exited)
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			g.reports.Add(report{m, news(lines.Text())})
		}
		if err := cmd.Wait(); !m.killed.Load() {
			t.Errorf("member %s ended by itself: %v", slot, err)
		}
	}()
	t.Cleanup(m.kill)
	return m
}

func (m *member) kill() {
	m.killed.Store(true)
	_ = m.process.Kill() // it fails only if the process has ended
	<-m.exited
}

// restart is kill -9, and a new process in the same slot.
func (g *group) restart(m *member) {
	m.kill()
	g.start(m.slot)
}

// freeze stops a member until the group has gone on without it, and has been joined by another in a new slot.
func (g *group) freeze(m *member, newSlot string) (wake func()) {
	rig.Is(g.t, m.process.Signal(syscall.SIGSTOP), nil)
	joiner := g.start(newSlot)
	g.await(0, func(r report) bool { return r == report{joiner, assigned} })
	return func() { rig.Is(g.t, m.process.Signal(syscall.SIGCONT), nil) }
}

// await returns the member that made the first report that matches, from the one with an index on.
func (g *group) await(from int, matches func(report) bool) (m *member) {
	g.t.Helper()
	eventually(g.t, "a member's report", func() bool {
		for _, r := range g.reports.All()[from:] {
			if matches(r) && !r.from.killed.Load() {
				m = r.from
				return true
			}
		}
		return false
	})
	return m
}

// next runs cause, and returns the first member to report some news from then on.
func (g *group) next(n news, cause func()) *member {
	g.t.Helper()
	from := len(g.reports.All())
	cause()
	return g.await(from, func(r report) bool { return r.news == n })
}
