package history_test

import (
	"testing"

	"github.com/troupe-go/troupe/conformance/history"
)

func TestEachPlantedViolationOfAQueueIsCaught(t *testing.T) {
	for _, c := range []struct {
		name            string
		rule            history.Rule
		planted, lawful string
	}{
		{"dropped", history.Completeness, "- produced 0 1; a handled 1; a started 0; a failed 0", "- produced 0 1; a handled 1; a started 0; a failed 0; a settled 0"},
		{"ack with no call", history.AckSafety, "a handled 0; a handled 2; a acknowledged 0 2", "a handled 0 1 2; a acknowledged 0 2"},
		{"ack during the call", history.AckSafety, "a started 0; a acknowledged 0; a finished 0", "a started 0; a finished 0; a acknowledged 0"},
		{"ack of a failed call", history.AckSafety, "a started 0; a failed 0; a acknowledged 0", "a started 0; a failed 0; a settled 0; a acknowledged 0"},
		{"ack of a deferred call", history.AckSafety, "a started 0; a deferred 0; a acknowledged 0", "a started 0; a deferred 0; a settled 0; a acknowledged 0"},
		{"a record taken for a gap", history.AckSafety, "a acknowledged 3 4", "a acknowledged 3"},
		{"two callers", history.OneCaller, "a started 0 1; b started 1", "a started 0 1; b started 2"},
		{"two callers, with a fault of a third", history.OneCaller, "a started 0; c fault; b started 0", "a started 0; a fault; b started 0"},
		{"two callers, long after a fault", history.OneCaller, "a fault; wait; a started 0; b started 0", "a started 0; a hung; wait; b started 0"},
		{"second caller before the first has failed", history.OneCaller, "a started 0 1; a failed 1; b started 0", "a started 0 1; a failed 1; b started 1"},
		{"second caller of a living member's record", history.OneCaller, "a started 0; wait; b started 0", "a started 0; a died; wait; b started 0"},
		{"needless repeat", history.CleanHandOver, "a handled 0; b handled 0", "a handled 0; a died; b handled 0"},
		{"changed content", history.Integrity, "a handled corrupt 0", "a handled 0"},
	} {
		t.Run(c.name, func(t *testing.T) { catches(t, c.rule, c.planted, c.lawful, false, history.Options{Queue: true}) })
	}
}
