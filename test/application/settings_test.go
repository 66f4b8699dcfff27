package application_test

import (
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

func TestConcurrencyThatNoHandlerCanUseIsReported(t *testing.T) {
	t.Parallel()
	r := rig.New(t, testcluster.Fake(t), 1)
	var sink rig.Sink
	stateful := troupe.Actors(func(troupe.Partition) troupe.Actor { return troupe.Actor{Record: sink.Handle} })
	for _, c := range []struct {
		handler               troupe.Handler
		concurrency, warnings int
	}{
		{stateful, 8, 1},
		{stateful, 1, 0},
		{sink.Handler(), 8, 0},
		{troupe.PerTopic(map[string]troupe.Handler{"other": sink.Handler(), "*": stateful}), 8, 0},
	} {
		cfg := r.Config()
		cfg.Concurrency = c.concurrency
		m := r.Start(cfg, c.handler)
		m.Close()
		rig.Equal(t, "warnings", len(rig.Events[telemetry.SettingIgnored](m)), c.warnings)
	}
}
