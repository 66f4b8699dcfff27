package main

import (
	"strings"
	"testing"
)

func TestTroupeReadsWhatWasProduced(t *testing.T) {
	wantWholeReads(t, troupeEach, troupeBatches, troupeEachReuse, troupeBatchesReuse)
}

func TestMemorySuiteJudgesTroupe(t *testing.T) {
	if out := runSmall(t, "memory", "-clients="+troupeEach.name); !strings.Contains(out, "| met ") {
		t.Fatalf("a 10 MB backlog does not meet the target:\n%s", out)
	}
}
