package deadletter_test

import (
	"context"
	"encoding/json"
	"log"
	"net"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/deadletter"
	"github.com/troupe-go/troupe/internal/rig"
)

const victimVariable = "TROUPE_TEST_VICTIM"

// orders tell a copy of the test program what to do, and after how many writes to its sockets to kill itself.
type orders struct {
	Brokers      []string
	Group, Topic string
	Replay       bool
	Writes       int32
}

type mortalConn struct {
	net.Conn
	left *atomic.Int32
}

func (c mortalConn) Write(b []byte) (int, error) {
	n, err := c.Conn.Write(b)
	if c.left.Add(-1) == 0 {
		self, _ := os.FindProcess(os.Getpid())
		must(self.Kill())
	}
	return n, err
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// victim retries and dead-letters every record, or replays every entry.
func victim(text string) {
	var o orders
	var left atomic.Int32
	must(json.Unmarshal([]byte(text), &o))
	left.Store(o.Writes)
	ctx, cfg := context.Background(), troupe.Config{
		Brokers: o.Brokers, Group: o.Group, Assign: map[string]troupe.Partitions{o.Topic: nil}, StartAt: troupe.Earliest, Logger: zap.NewNop(),
		Commit:  troupe.CommitConfig{Every: 1},
		Fetch:   troupe.FetchConfig{MaxWait: soon},
		Failure: troupe.FailureConfig{Attempts: 1, RetryDelays: []time.Duration{time.Millisecond}, Then: troupe.DeadLetter},
		Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, addr)
			return mortalConn{conn, &left}, err
		},
	}
	if o.Replay {
		store, err := deadletter.Open(ctx, cfg, deadletter.Options{})
		must(err)
		_, err = store.Replay(ctx, all)
		must(err)
		return
	}
	c, err := troupe.Start(ctx, cfg, troupe.Each(func(context.Context, troupe.Record) error { return errBoom }))
	must(err)
	must(c.WaitCaughtUp(ctx)) // the source
	must(c.WaitCaughtUp(ctx)) // the retry topic
	c.Stop()
	must(c.Wait())
}

// killUntilDone runs victims, each of which lives for one write longer, until one finishes.
func (s *scene) killUntilDone(replay bool) {
	for o := (orders{s.Brokers(), s.Group, s.Topic, replay, 1}); ; o.Writes++ {
		text, _ := json.Marshal(o)
		ctx, cancel := context.WithTimeout(s.T.Context(), rig.Patience)
		cmd := exec.CommandContext(ctx, os.Args[0])
		cmd.Env = append(os.Environ(), victimVariable+"="+string(text), "GORACE=atexit_sleep_ms=0")
		out, err := cmd.CombinedOutput()
		late := ctx.Err()
		if cancel(); err == nil && o.Writes > 1 {
			s.T.Logf("killed %d times", o.Writes-1)
			return
		} else if late != nil || cmd.ProcessState.ExitCode() != -1 {
			s.T.Fatalf("victim %d ended with %v, %v: %s", o.Writes, err, late, out)
		}
	}
}

func TestBeingKilledAtAnyPointOfRetryingDeadLetteringOrReplayLosesNothing(t *testing.T) {
	const n = 30
	s := newScene(t, 1)
	s.Feed(n)
	s.killUntilDone(false)
	store := s.store()
	rig.Equal(t, "open", open(t, store, all), rig.Range(0, n))

	s.killUntilDone(true)
	rig.Equal(t, "open", open(t, store, all), nil)
	s.Start(s.cfg, s.failing()).CatchUp()
	rig.Equal(t, "handled", slices.Compact(sorted(s.sink.Offsets(0))), rig.Range(0, n))
}
