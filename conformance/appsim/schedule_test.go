//go:build unix

package main

import (
	"io"
	"reflect"
	"slices"
	"testing"

	"github.com/troupe-go/troupe/internal/rig"
)

func planFor(t *testing.T, args ...string) []fault {
	o, err := parse(append([]string{"-faults=105", "-broker-faults=6", "-duration=5m"}, args...), io.Discard)
	rig.Is(t, err, nil)
	return plan(o, groupKinds)
}

func TestTheSeedAndNotTheClientChoosesTheFaults(t *testing.T) {
	rig.Equal(t, "franz-go's schedule", planFor(t, "-client=franz-go"), planFor(t))
	rig.Equal(t, "another seed gives the same", reflect.DeepEqual(planFor(t, "-seed=2"), planFor(t)), false)
}

func TestBrokersAreRestartedInTurn(t *testing.T) {
	var restarted []int
	for _, f := range planFor(t) {
		if f.kind == restartBroker {
			restarted = append(restarted, f.node)
		}
	}
	slices.Sort(restarted)
	rig.Equal(t, "restarted nodes", restarted, []int{1, 2, 3})
}

func TestAUsersClusterGetsNoBrokerOrLinkFault(t *testing.T) {
	for _, f := range planFor(t, "-config=troupe.yaml") {
		rig.Equal(t, f.String()+" strikes a member", slices.Contains(memberFaults, f.kind), true)
	}
}
