package main

import (
	"regexp"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTheDemoShowsARestartAndARebalanceAndLosesNothing(t *testing.T) {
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
		`Of 3000 orders, 0 were lost and 0 billed twice\. The group's lag is 0\.\nNothing was lost\.\n$`,
	} {
		if !regexp.MustCompile(line).MatchString(out.String()) {
			t.Errorf("nothing matches %s in:\n%s", line, &out)
		}
	}
}
