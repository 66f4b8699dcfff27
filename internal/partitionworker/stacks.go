package partitionworker

import (
	"bytes"
	"context"
	"fmt"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/troupe-go/troupe/kafka"
)

const ownerLabel = "troupe_worker"

// ownerOf returns the label that marks the goroutines of something.
func ownerOf[T any](owner *T) string { return fmt.Sprintf("%p", owner) }

// labelled returns a context whose labels mark a goroutine and those that it
// starts: in the application's profiles, and for stacks.
func labelled(ctx context.Context, tp kafka.TopicPartition, owner string) context.Context {
	return pprof.WithLabels(ctx, pprof.Labels("topic", tp.Topic, "partition", strconv.Itoa(int(tp.Partition)), ownerLabel, owner))
}

// stacks finds the stacks of an owner's goroutines. They show no arguments. A profile covers every goroutine of the
// process, so all who ask meanwhile share the next one.
type stacks struct {
	mu       sync.Mutex
	requests []stackRequest
	running  bool
}

type stackRequest struct {
	owner  string
	answer func(string)
}

// request returns a channel that will have the stacks.
func (s *stacks) request(owner string) <-chan string {
	found := make(chan string, 1)
	s.whenTaken(owner, func(stacks string) { found <- stacks })
	return found
}

// whenTaken calls answer, which must not block, with the stacks.
func (s *stacks) whenTaken(owner string, answer func(string)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, stackRequest{owner, answer})
	if !s.running {
		s.running = true
		go s.run()
	}
}

func (s *stacks) run() {
	pprof.SetGoroutineLabels(context.Background()) // it is no goroutine of whoever asked first
	var took time.Duration
	for {
		s.mu.Lock()
		s.running = len(s.requests) > 0
		more := s.running
		s.mu.Unlock()
		if !more {
			return
		}
		time.Sleep(2 * took) // so profiles take a third of one core at most

		s.mu.Lock()
		requests := s.requests
		s.requests = nil
		s.mu.Unlock()
		began := time.Now()
		byOwner := takeStacks()
		took = time.Since(began)
		for _, r := range requests {
			r.answer(strings.Join(byOwner[r.owner], "\n\n"))
		}
	}
}

func takeStacks() map[string][]string {
	var profile bytes.Buffer
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a bytes.Buffer takes everything
	byOwner := map[string][]string{}
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		if _, rest, found := strings.Cut(stack, `"`+ownerLabel+`":"`); found {
			owner, rest, _ := strings.Cut(rest, `"`)
			_, frames, _ := strings.Cut(rest, "\n")
			byOwner[owner] = append(byOwner[owner], strings.Clone(frames))
		}
	}
	return byOwner
}
