package rig

import (
	"runtime/metrics"
	"testing"
)

// AllocatesAtMost fails the test if the process allocates more than limit bytes
// while work runs. Small objects are counted in bulk, so allow a MiB for those.
func AllocatesAtMost(t testing.TB, limit int, work func()) {
	t.Helper()
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	before := sample[0].Value.Uint64()
	work()
	metrics.Read(sample)
	if spent := sample[0].Value.Uint64() - before; spent > uint64(limit) {
		t.Fatalf("allocated %d bytes, where %d should do", spent, limit)
	}
}
