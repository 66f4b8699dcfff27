package troupetest_test

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/troupetest"
)

func bill(_ context.Context, r troupe.Record) error {
	if _, err := strconv.Atoi(string(r.Value)); err != nil {
		return troupe.Poison(errors.New("the order has no amount"))
	}
	return nil
}

func TestAnOrderWithNoAmountIsPoison(t *testing.T) {
	got := troupetest.Drive(t, troupe.Each(bill), troupetest.Values("10", "free", "30")...)
	if got.Finished != 1 || got.Held == nil || len(got.Failures) != 1 {
		t.Fatalf("%+v", got)
	}
}

func TestABadAmountIsNotRetried(t *testing.T) {
	err := bill(t.Context(), troupe.Record{Value: []byte("free")})
	if got := troupetest.VerdictOf(err); got.Kind != troupetest.Poison {
		t.Fatalf("%+v", got)
	}
}

func TestABadOrderIsDeadLettered(t *testing.T) {
	troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
		k.Feed("orders", "10", "free", "30")
		cfg := troupe.Config{Topics: []string{"orders"}, Failure: troupe.FailureConfig{Then: troupe.DeadLetter}}
		c := k.Start(cfg, troupe.Each(bill))
		c.WaitHandled()
		c.AssertCommitted("orders", 3)
		c.AssertDeadLetters("free")
	})
}

func TestBillingSurvivesFaults(t *testing.T) {
	troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
		c := k.Start(troupe.Config{}, troupe.Each(bill))
		c.Rebalance()
		c.FailCommits(2, kafka.CoordinatorNotAvailable)
		k.Feed("test", "10", "20")
		c.WaitHandled()
		c.AssertCommitted("test", 2)
	})
}

func TestASessionSurvivesACrashAndARebalance(t *testing.T) {
	troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
		k.CreateTopic("sessions", 1)
		k.Send(troupe.To("test"), troupetest.Keyed("ann", "10", "20")...)
		c := k.Start(troupe.Config{}, newTotals().Handler())
		c.WaitHandled()
		k.Send(troupe.To("test"), troupetest.Keyed("ann", "30")...)
		c.Crash()
		time.Sleep(time.Hour)
		c = k.Start(troupe.Config{}, newTotals().Handler())
		c.Rebalance()
		c.WaitHandled()
		k.AssertValues("sessions", "3")
	})
}

func TestTheManualsTestsAreTheOnesInThisFile(t *testing.T) {
	page, err := os.ReadFile("../docs/testing.md")
	rig.Is(t, err, nil)
	source, err := os.ReadFile("docs_test.go")
	rig.Is(t, err, nil)
	// The first snippet is a whole file. Its package clause and imports are left out.
	snippets := regexp.MustCompile("(?s)```go\n(?:package .*?\n\\)\n)?(.*?)```").FindAllStringSubmatch(string(page), -1)
	rig.Equal(t, "snippets", len(snippets), 5)
	for _, snippet := range snippets {
		if !strings.Contains(string(source), snippet[1]) {
			t.Errorf("this is not run:\n%s", snippet[1])
		}
	}
}
