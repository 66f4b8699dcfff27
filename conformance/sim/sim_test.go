// Package sim_test runs a consumer group through faults that a seed chooses, on kfake's in-memory network and in
// virtual time, and hands what happened to the history checker.
//
//	go test ./sim -seeds 0-9999
//	go test ./sim -seeds 1234 -count 50 -args -trace
//	go test ./sim -seeds 0-9999 -run Keyed
//	go test ./sim -seeds 0-9999 -run Queues
//	go test ./sim -seeds 0-9999 -with siege-hangs
//
// A seed fixes the settings and the schedule of faults, but not how goroutines are scheduled, so a failure may take
// several runs to come back.
package sim_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe-go/troupe/supervisor"
)

var (
	seeds     = flag.String("seeds", "0-99", "the seed, or the range of seeds, to simulate")
	with      = flag.String("with", "", "run only the seeds that have this twist, such as siege or seeks; -v lists them")
	plain     = flag.Bool("plain", false, "leave out the twists")
	wholeRuns = flag.Bool("trace", false, "print the whole of a run that fails, and not only what led to the failure")
)

// form says which twists a seed may choose. A kept seed names one, so that it stays the run that it was.
type form string

const (
	fullForm  form = ""
	plainForm form = "plain"
	// keylessForm has all twists but the keyTwists.
	keylessForm form = "keyless"
	// keyedForm has a keyed actor for its handler.
	keyedForm form = "keyed"
	// shareForm has a share group.
	shareForm form = "share"
)

// system serves every run, since making one costs more than a run does.
var system = supervisor.NewSystem(nil)

// simulating is the seed under way.
var simulating atomic.Uint64

func TestMain(m *testing.M) {
	os.Unsetenv("TROUPE_TEST_BROKERS") // the simulation needs kfake, whatever other tests run on
	debug.SetGCPercent(1000)
	m.Run()
}

func TestGuaranteesHoldUnderSeededFaults(t *testing.T) {
	if *plain {
		simulateSeeds(t, plainForm)
	} else {
		simulateSeeds(t, fullForm)
	}
}

func TestKeyedActorsAreExactUnderSeededFaults(t *testing.T) { simulateSeeds(t, keyedForm) }

func simulateSeeds(t *testing.T, form form) {
	from, to, _ := strings.Cut(*seeds, "-")
	if to == "" {
		to = from
	}
	totals := tally{}
	for seed, last := parseSeed(t, from), parseSeed(t, to); seed <= last; seed++ {
		if *with == "" || slices.Contains(newWorld(t, seed, form).names(), *with) {
			simulate(t, seed, form, totals)
		}
	}
	if !testing.Verbose() {
		return // the totals would bury a failure
	}
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		t.Logf("%10d %s", totals[name], name)
	}
}

func TestSeedsThatOnceFailedHold(t *testing.T) {
	kept, err := os.ReadFile("testdata/seeds.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(kept)) {
		line, _, _ = strings.Cut(line, "#")
		for _, seed := range strings.Fields(line) {
			seed, named, _ := strings.Cut(seed, "/")
			if !slices.Contains([]form{fullForm, plainForm, keyedForm, keylessForm, shareForm}, form(named)) {
				t.Fatalf("%q is not a form", named)
			}
			simulate(t, parseSeed(t, seed), form(named), tally{})
		}
	}
}

func parseSeed(t *testing.T, text string) uint64 {
	seed, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		t.Fatalf("%q is not a seed", text)
	}
	return seed
}

// tally counts what runs have covered.
type tally map[string]int64

func simulate(t *testing.T, seed uint64, form form, totals tally) {
	simulating.Store(seed)
	t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
		defer func() {
			// This is how synctest reports goroutines that outlive a run.
			if leak := recover(); leak != nil {
				t.Error(leak)
			}
		}()
		// Virtual time stands still while a goroutine waits for a mutex, so one held across a wait freezes the run.
		defer time.AfterFunc(2*time.Minute, func() {
			debug.SetTraceback("all")
			panic(fmt.Sprint("frozen at seed ", seed))
		}).Stop()
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, seed, form)
			w.run()
			w.judge(totals)
		})
	})
}
