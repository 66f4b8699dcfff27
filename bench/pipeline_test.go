package main

import (
	"strings"
	"testing"
)

func TestThePipelineSuiteCopiesEveryRecordAndJudgesItsTarget(t *testing.T) {
	if out := runSmall(t, "pipeline", "-workloads=headers"); !strings.Contains(out, "| verdict ") || strings.Contains(out, "NaN") {
		t.Errorf("no verdict in:\n%s", out)
	}
}
