package partitionworker

import (
	"bytes"
	"context"
	"fmt"
	"runtime/pprof"
	"strconv"
	"strings"

	"github.com/troupe-go/troupe/kafka"
)

const ownerLabel = "troupe_worker"

// labelled returns a context whose labels mark a goroutine and those that it
// starts: in the application's profiles, and for stacksOf.
func labelled[T any](ctx context.Context, tp kafka.TopicPartition, owner *T) context.Context {
	return pprof.WithLabels(ctx, pprof.Labels("topic", tp.Topic, "partition", strconv.Itoa(int(tp.Partition)), ownerLabel, fmt.Sprintf("%p", owner)))
}

// stacksOf returns the stacks of an owner's goroutines. They show no arguments.
func stacksOf[T any](owner *T) string {
	var profile bytes.Buffer
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a bytes.Buffer takes everything
	label := fmt.Sprintf("%q:\"%p\"", ownerLabel, owner)
	var own []string
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		if _, rest, found := strings.Cut(stack, label); found {
			_, frames, _ := strings.Cut(rest, "\n")
			own = append(own, frames)
		}
	}
	return strings.Join(own, "\n\n")
}
