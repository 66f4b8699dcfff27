package main

import (
	"slices"
	"strings"
	"testing"
)

func TestRebalanceSuiteSeesAMemberJoinAndLeave(t *testing.T) {
	out := runSmall(t, "rebalance", "-clients="+troupeMember.name+","+franzQuickMember.name)
	for _, change := range []string{"joins", "leaves"} {
		if !strings.Contains(out, "a member "+change+": time over that of "+franzQuickMember.name) || strings.Contains(out, "NaN") {
			t.Fatalf("no ratio for a member that %s in:\n%s", change, out)
		}
	}
}

func TestOnePausedRunMissesTheRebalanceTarget(t *testing.T) {
	took, kept := new(grid), new(grid)
	took.add(troupeMember, "joins", 500)
	took.add(franzMember, "joins", 2000)
	for _, gap := range []float64{12, 15, 400} {
		kept.add(troupeMember, "joins", gap)
	}
	var got []string
	for _, row := range rebalanceTargets(took, kept)[1:] {
		got = append(got, row[1]+" "+row[3])
	}
	if want := []string{"0.25 met", "400 **missed**"}; !slices.Equal(got, want) {
		t.Fatalf("verdicts are %q, want %q", got, want)
	}
}
