// Package consumer_test tests what a consumer does with its handler's answers, through the public API.
package consumer_test

import (
	"errors"
	"reflect"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errBoom = errors.New("boom")

// fed returns a rig whose partitions hold n records each. The test runs in parallel.
func fed(t *testing.T, partitions, n int) *rig.Rig {
	t.Parallel()
	r := rig.New(t, testcluster.New(t), partitions)
	r.Feed(n)
	return r
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}
