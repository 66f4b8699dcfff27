//go:build unix

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/conformance/history"
)

const (
	// memberVariable makes the process a member of a group. Its value is a memberSpec.
	memberVariable = "TROUPE_APPSIM_MEMBER"
	// gaveUp is a member's exit code when its client returned an error. Any other but 0 is a crash.
	gaveUp = 3
	// callTime lets faults strike in the middle of a call.
	callTime = 2 * time.Millisecond
)

// memberSpec describes one life of one member. With an Output, it is part of an exactly-once pipeline.
type memberSpec struct {
	Client, Name, Group, Input string
	Access                     access
	Protocol                   troupe.Protocol
	Output, TransactionalID    string
	Codec                      troupe.Compression
}

// becomeMemberIfAsked does not return in a member's process. A member writes its history to standard output, and
// stops cleanly once its standard input closes, so that it cannot outlive the simulator.
func becomeMemberIfAsked() {
	encoded, asked := os.LookupEnv(memberVariable)
	if !asked {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	spec := memberSpec{Access: access{log: os.Stderr}}
	err := json.Unmarshal([]byte(encoded), &spec)
	if err == nil {
		j := &journal{out: history.NewWriter(os.Stdout), member: spec.Name, topic: spec.Input, fail: func(err error) { panic(err) }}
		err = clients[spec.Client].consume(ctx, spec, j)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%q\n", err.Error())
		os.Exit(gaveUp)
	}
	os.Exit(0)
}

// journal writes one file of a history.
type journal struct {
	out           *history.Writer
	member, topic string
	// fail is told of an event that could not be written, without which the history proves nothing.
	fail func(error)
	// fence keeps a call whose context has ended from being noted after its partition's release.
	fence sync.Mutex
}

func (j *journal) write(e history.Event) {
	if e.Member == "" {
		e.Member = j.member
	}
	if err := j.out.Write(e); err != nil {
		j.fail(fmt.Errorf("writing the history: %w", err))
	}
}

func (j *journal) ownership(kind history.Kind, partition int32) {
	j.fence.Lock()
	defer j.fence.Unlock()
	j.write(history.Event{Kind: kind, Topic: j.topic, Partition: partition})
}

// call notes the start and the end of a handler's work.
func (j *journal) call(ctx context.Context, partition int32, run history.Run, work func() error) error {
	e := history.Event{Kind: history.Started, Topic: j.topic, Partition: partition, Run: run}
	j.fence.Lock()
	err := ctx.Err()
	if err == nil {
		j.write(e)
	}
	j.fence.Unlock()
	if err != nil {
		return err
	}
	time.Sleep(callTime)
	if e.Kind, err = history.Finished, work(); err != nil {
		e.Kind, e.Note = history.Failed, err.Error()
	}
	j.write(e)
	return err
}
