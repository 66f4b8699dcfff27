package main

import (
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/troupetest"
)

func TestFourWorkersShareOnePartition(t *testing.T) {
	troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
		k.Feed(troupetest.DefaultTopic, "90s", "90s", "90s", "soon", "90s")
		began := time.Now()
		var worker *troupetest.Consumer
		for range 4 {
			worker = k.Start(configure(troupe.Config{}), troupe.Each(work))
		}
		worker.WaitHandled()
		if took := time.Since(began); took > 100*time.Second {
			t.Fatalf("four jobs of 90s took %v on four workers", took)
		}
		worker.AssertDeadLetters("soon")
	})
}
