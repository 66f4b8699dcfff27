package partitionworker

import (
	"runtime/pprof"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/troupe-go/troupe/kafka"
)

// The first answer ends the goroutine that all have asked about. The others see it only if they share that profile.
func TestThoseWhoAskMeanwhileShareOneProfile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s stacks
		busy, hung := make(chan struct{}), make(chan struct{})
		go func() {
			pprof.SetGoroutineLabels(labelled(t.Context(), kafka.TopicPartition{}, "owner"))
			<-hung
		}()
		s.whenTaken("another", func(string) { <-busy })
		synctest.Wait()
		ended := make(chan struct{})
		s.whenTaken("owner", func(string) {
			close(hung)
			<-ended
		})
		var answers []<-chan string
		for range 100 {
			answers = append(answers, s.request("owner"))
		}
		close(busy)
		synctest.Wait()
		close(ended)
		for _, answer := range answers {
			if stack := <-answer; !strings.Contains(stack, t.Name()) {
				t.Fatalf("the stack is %q", stack)
			}
		}
		if stack := <-s.request("owner"); stack != "" {
			t.Fatalf("a later request got an old profile: %s", stack)
		}
	})
}
