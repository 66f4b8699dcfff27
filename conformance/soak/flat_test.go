package soak_test

import (
	"slices"
	"testing"
)

// The gauges of a sample.
const (
	goroutines = iota
	sockets
	heapKiB
)

// sample is what the process holds between two rounds.
type sample [3]int64

var (
	gaugeNames = [...]string{goroutines: "goroutines", sockets: "sockets", heapKiB: "heap KiB"}
	// slack covers what comes and goes, such as second sockets to a broker and their buffers. It is the same for a
	// soak of any length, so a longer one finds a slower leak.
	slack = sample{goroutines: 16, sockets: 8, heapKiB: 512}
)

// medians returns a gauge's median in each quarter of a soak.
func medians(samples []sample, gauge int) (quarters [4]int64) {
	for i := range quarters {
		var values []int64
		for _, s := range samples[i*len(samples)/4 : (i+1)*len(samples)/4] {
			values = append(values, s[gauge])
		}
		slices.Sort(values)
		quarters[i] = values[len(values)/2]
	}
	return quarters
}

// grew compares the last quarter with the second. The first is the warm-up.
func grew(samples []sample, gauge int) bool {
	quarters := medians(samples, gauge)
	return quarters[3] > quarters[1]+slack[gauge]
}

func checkFlat(t *testing.T, samples []sample) {
	for gauge, name := range gaugeNames {
		if t.Logf("%s, by quarter: %v", name, medians(samples, gauge)); grew(samples, gauge) {
			t.Errorf("%s grew by more than %d", name, slack[gauge])
		}
	}
}

func TestASlowLeakIsNotFlatAndASpikeIs(t *testing.T) {
	var samples []sample
	for round := range int64(1000) {
		samples = append(samples, sample{goroutines: 300 + round/10, sockets: 30, heapKiB: 5000 + 3*round})
	}
	samples[990][sockets] = 100
	if got := []bool{grew(samples, goroutines), grew(samples, sockets), grew(samples, heapKiB)}; !slices.Equal(got, []bool{true, false, true}) {
		t.Errorf("goroutines, sockets and heap grew: %v", got)
	}
}
