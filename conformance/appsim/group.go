//go:build unix

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/conformance/history"
)

const (
	membersPerGroup = 3
	// stopPatience is how long a member may take over a clean stop, even with no broker in reach.
	stopPatience = 2 * time.Minute
)

// groupKind is what a group is for. Every group reads the same input.
type groupKind struct {
	name     string
	protocol troupe.Protocol
	pipeline bool
}

var groupKinds = []groupKind{
	{"classic", troupe.ClassicProtocol, false},
	{"consumer", troupe.ConsumerProtocol, false},
	{"pipeline", troupe.ClassicProtocol, true},
}

func (k groupKind) seatName(i int) string { return fmt.Sprintf("%s-%c", k.name, 'a'+i) }

type group struct {
	groupKind
	id      string
	session time.Duration
	// journal has the group's faults and commits. Each life of a member writes a file beside it.
	journal   *journal
	committed [partitions]atomic.Int64
}

// seat is a place in a group, which one process after another fills. Only its keep goroutine signals them.
type seat struct {
	*simulation
	group  *group
	name   string
	spec   memberSpec
	orders chan order
	lives  int
}

// order is a fault for a seat. done is closed once the seat is back to normal.
type order struct {
	fault
	done chan struct{}
}

// life is one process of a member.
type life struct {
	name, log string
	process   *os.Process
	stdin     io.Closer
	exited    chan *os.ProcessState
}

// keep fills the seat and carries out its faults, until finish is closed or ctx ends.
func (s *seat) keep(ctx context.Context, finish <-chan struct{}) error {
	for leaving := false; !leaving && ctx.Err() == nil; {
		l, err := s.start()
		if err != nil {
			return err
		}
		for alive := true; alive; {
			select {
			case o := <-s.orders:
				alive = s.suffer(ctx, l, o.fault)
				close(o.done)
			case state := <-l.exited:
				s.mourn(ctx, l, state, false)
				alive = false
				pause(ctx, time.Second)
			case <-finish:
				s.stop(ctx, l)
				alive, leaving = false, true
			}
		}
	}
	return nil
}

func (s *seat) start() (*life, error) {
	s.lives++
	s.spec.Name = fmt.Sprint(s.name, s.lives)
	l := &life{name: s.spec.Name, log: filepath.Join(s.dir, s.spec.Name+".log"), exited: make(chan *os.ProcessState, 1)}
	self, selfErr := os.Executable()
	spec, specErr := json.Marshal(s.spec)
	if err := errors.Join(selfErr, specErr); err != nil {
		return nil, err
	}
	events, err := os.Create(filepath.Join(s.dir, l.name+historySuffix))
	if err != nil {
		return nil, err
	}
	defer events.Close()
	log, err := os.Create(l.log)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(self)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), memberVariable+"="+string(spec)), events, log
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	l.process, l.stdin = cmd.Process, stdin
	go func() {
		_ = cmd.Wait() // the state says the same
		l.exited <- cmd.ProcessState
	}()
	return l, nil
}

// suffer reports whether the process has lived through the fault. A signal fails only if it has already ended.
func (s *seat) suffer(ctx context.Context, l *life, f fault) (alive bool) {
	s.begin(f, "")
	// A pipeline's transaction is aborted by a rebalance that it takes no part in causing.
	if s.group.pipeline {
		s.group.journal.write(history.Event{Kind: history.Fault, Until: until(f.lasts), Note: f.String()})
	}
	switch f.kind {
	case freezeMember:
		s.group.journal.write(history.Event{Kind: history.CutOff, Member: l.name, Until: until(f.lasts), Note: f.String()})
		_ = l.process.Signal(syscall.SIGSTOP)
		pause(ctx, f.lasts)
		s.group.journal.write(history.Event{Kind: history.CutOff, Member: l.name, Note: "thawed"})
		_ = l.process.Signal(syscall.SIGCONT)
		return true
	case killMember:
		s.kill(l)
	default:
		s.stop(ctx, l)
	}
	pause(ctx, f.lasts)
	return false
}

func (s *seat) kill(l *life) {
	_ = l.process.Kill()
	<-l.exited
	s.group.journal.write(history.Event{Kind: history.Died, Member: l.name})
}

func (s *seat) stop(ctx context.Context, l *life) {
	_ = l.stdin.Close()
	select {
	case state := <-l.exited:
		s.mourn(ctx, l, state, true)
	case <-time.After(stopPatience):
		s.tally.violate("%s did not stop within %v", l.name, stopPatience)
		s.kill(l)
	case <-ctx.Done():
		s.kill(l)
	}
}

// mourn accounts for a process that ended without being killed.
func (s *seat) mourn(ctx context.Context, l *life, state *os.ProcessState, asked bool) {
	if state.Success() || ctx.Err() != nil {
		return
	}
	s.group.journal.write(history.Event{Kind: history.Died, Member: l.name})
	log, _ := os.ReadFile(l.log) // it only adds the reason
	log = bytes.TrimSpace(log)
	reason := errors.New(string(log[bytes.LastIndexByte(log, '\n')+1:]))
	switch {
	case state.ExitCode() != gaveUp:
		s.tally.violate("%s crashed (%v); see %s", l.name, state, filepath.Base(l.log))
	case asked:
		s.tally.mishap(uncleanStop, l.name, reason)
	default:
		s.tally.mishap(memberGaveUp, l.name, reason)
	}
}

// staff starts every group's members. dismiss stops them, and returns once all their processes have ended.
func (s *simulation) staff(ctx context.Context) (dismiss func()) {
	finish := make(chan struct{})
	var keepers sync.WaitGroup
	for _, g := range s.groups {
		for i := range membersPerGroup {
			name := g.seatName(i)
			seat := &seat{simulation: s, group: g, name: name, orders: make(chan order)}
			seat.spec = memberSpec{Client: s.client, Group: g.id, Input: s.input, Access: s.accessOf(name), Protocol: g.protocol}
			if g.pipeline {
				seat.spec.Output, seat.spec.TransactionalID, seat.spec.Codec = s.output, s.own(name), writerKinds[i].codec
			}
			s.seats[name] = seat
			keepers.Go(func() { s.check(seat.keep(ctx, finish)) })
		}
	}
	return sync.OnceFunc(func() {
		close(finish)
		keepers.Wait()
	})
}

func until(d time.Duration) int64 { return time.Now().Add(d).UnixNano() }
