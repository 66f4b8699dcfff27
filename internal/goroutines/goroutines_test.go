package goroutines

import (
	"bytes"
	"context"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// runAtOnce has n functions run side by side, and waits until their goroutines have parked or ended.
func runAtOnce(t *testing.T, p *Pool, n int) {
	t.Helper()
	var begun atomic.Int32
	release := make(chan struct{})
	for range n {
		p.Go(func() {
			begun.Add(1)
			<-release
		})
	}
	synctest.Wait()
	if got := int(begun.Load()); got != n {
		t.Errorf("%d of %d functions have begun", got, n)
	}
	close(release)
	synctest.Wait()
}

func wantParked(t *testing.T, p *Pool, want int) {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.parked) != want {
		t.Errorf("%d goroutines are parked, want %d", len(p.parked), want)
	}
}

// A bubble fails its test if a goroutine is left parked.
func TestAPoolQueuesNothingAndKeepsOnlyWhatItUses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p Pool
		runAtOnce(t, &p, 3)
		runAtOnce(t, &p, 2)
		wantParked(t, &p, 3)
		runAtOnce(t, &p, 10*maxParked)
		wantParked(t, &p, maxParked)

		time.Sleep(2 * surplusAfter)
		runAtOnce(t, &p, 2)
		wantParked(t, &p, 2)
		p.Go(runtime.Goexit)
		runAtOnce(t, &p, 2)

		p.Close()
		runAtOnce(t, &p, 2)
		wantParked(t, &p, 0)
	})
}

// The stacks of a slow handler are found by their labels.
func TestAParkedGoroutineHasNoLabels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p Pool
		defer p.Close()
		labelled := func() bool {
			synctest.Wait()
			var profile bytes.Buffer
			if err := pprof.Lookup("goroutine").WriteTo(&profile, 1); err != nil {
				t.Fatal(err)
			}
			return strings.Contains(profile.String(), `"owner":"test"`)
		}
		release := make(chan struct{})
		p.Go(func() {
			pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), pprof.Labels("owner", "test")))
			<-release
		})
		running := labelled()
		close(release)
		if parked := labelled(); !running || parked {
			t.Errorf("labelled while running: %t, and while parked: %t", running, parked)
		}
	})
}
