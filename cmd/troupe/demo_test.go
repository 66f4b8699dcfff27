package main

import (
	"regexp"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-go/troupe/internal/rig"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTheDemoShowsARestartARebalanceABrokenKeyAndACrash(t *testing.T) {
	var out strings.Builder
	cmd := rootCommand()
	cmd.SetArgs([]string{"demo"})
	cmd.SetOut(&out)
	if err := cmd.ExecuteContext(t.Context()); err != nil {
		t.Fatalf("%v, after:\n%s", err, &out)
	}
	for _, line := range []string{
		`A drains, commits and gives up \[orders-`,
		`B is assigned \[orders-`,
		`[AB] restarts \S+.*orders-\d.*the payment library crashed`,
		`Checked: of 3000 orders, 0 were lost and 0 billed twice\. The group's lag is 0\.`,
		`Checked: the other tenants have their 900 events, and the group's lag is 0\. 100 events of tenant-3 are parked\.`,
		`Checked: all 1000 events arrived once, and each tenant's in order\.`,
		`C crashes, with 1000 payments added and not committed`,
		`D starts with an empty store, restores the totals from Kafka, and is given 1000 payments`,
		`Checked: the totals of all 10 customers are exact\.`,
		`\nNothing was lost\.\n$`,
	} {
		if !regexp.MustCompile(line).MatchString(out.String()) {
			t.Errorf("nothing matches %s in:\n%s", line, &out)
		}
	}
}

func TestTheDemoNoticesAnEventThatIsMissingRepeatedOrOutOfOrder(t *testing.T) {
	for name, spoil := range map[string]func([]int) []int{
		"missing":      func(events []int) []int { return events[1:] },
		"repeated":     func(events []int) []int { return append(events, events[len(events)-1]) },
		"out of order": func(events []int) []int { events[0], events[1] = events[1], events[0]; return events },
	} {
		var e demoEndpoints
		for event := range demoWave {
			e.received[event%demoKeys] = append(e.received[event%demoKeys], event)
		}
		_, err := e.check()
		rig.Is(t, err, nil)
		e.received[5] = spoil(e.received[5])
		if _, err := e.check(); err == nil || !strings.Contains(err.Error(), "tenant-5") {
			t.Errorf("%s: the check gave %v", name, err)
		}
	}
}
