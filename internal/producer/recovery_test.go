package producer

import "testing"

func TestATimeoutIsToldFromARival(t *testing.T) {
	own := identity{7, 10}
	at := func(epoch int16, state string) *idState { return &idState{identity{7, epoch}, state} }
	young, overdue, overdue2 := fencing{own: own}, fencing{own: own, overdue: true}, fencing{own: own, overdue: true, version2: true}
	for name, c := range map[string]struct {
		fencing
		seen *idState
		want fenceCause
	}{
		"timed out":                               {overdue, at(11, "CompleteAbort"), byTimeout},
		"timed out, with markers still to write":  {overdue, at(11, "PrepareAbort"), byTimeout},
		"a stray request's transaction timed out": {young, at(11, "CompleteAbort"), byTimeout},
		"timed out, and raised twice":             {overdue2, at(12, "CompleteAbort"), byTimeout},
		"a rival aborted, under version 2":        {fencing{own: own, version2: true}, at(12, "CompleteAbort"), byRival},
		"a rival came later, and aborted":         {overdue, at(12, "CompleteAbort"), byRival},
		"a rival came later, under version 2":     {overdue2, at(13, "CompleteAbort"), byRival},
		"a rival came later, and is idle":         {overdue, at(12, "Empty"), byRival},
		"a rival is in a transaction":             {overdue, at(11, "Ongoing"), byRival},
		"a rival has committed":                   {overdue, at(11, "CompleteCommit"), byRival},
		"a rival has another producer id":         {overdue, &idState{identity{8, 11}, "CompleteAbort"}, byRival},
		"no record of the end, and young":         {young, at(11, "Empty"), byRival},
		"no record of the end, and overdue":       {overdue, at(11, "Empty"), byEither},
		"no description, and young":               {young, nil, byRival},
		"no description, and overdue":             {overdue, nil, byTimeout},
	} {
		if got := c.explain(c.seen); got != c.want {
			t.Errorf("%s: got cause %d, want %d", name, got, c.want)
		}
	}
}
