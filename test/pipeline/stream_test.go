package pipeline_test

import (
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

func TestAStreamToTheEndWaitsOnlyForATransactionThatHidesCommittedRecords(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		hidden    int
		endsAfter time.Duration
		want      []int64
		err       error
	}{
		"it hides nothing": {want: []int64{0, 1}},
		"it ends":          {hidden: 2, endsAfter: 5 * time.Second, want: []int64{0, 1, 3, 4}},
		"it stays open":    {hidden: 2, want: []int64{0, 1}, err: troupe.ErrOpenTransaction},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				s := newScene(t, testcluster.Virtual(t), 1, 2)
				cfg := s.config()
				core, logs := observer.New(zap.ErrorLevel)
				cfg.RequestTimeout, cfg.Logger = 10*time.Second, zap.New(core)
				client, err := troupe.Connect(t.Context(), cfg)
				rig.Is(t, err, nil)
				open, err := client.Begin(t.Context())
				rig.Is(t, err, nil)
				_, err = open.Send(t.Context(), troupe.To(s.Topic), troupe.Message{}).Wait(t.Context())
				rig.Is(t, err, nil)
				s.Feed(c.hidden)
				if c.endsAfter > 0 {
					time.AfterFunc(c.endsAfter, func() { _ = open.Abort(t.Context()) })
				}

				var offsets []int64
				var failure error
				for r, err := range client.Stream(t.Context(), s.TP(0), troupe.StreamOptions{ToEnd: true}) {
					failure = err
					if err == nil {
						offsets = append(offsets, r.Offset)
					}
				}
				_ = open.Abort(t.Context()) // it may have ended
				rig.Is(t, client.Close(t.Context()), nil)
				rig.Is(t, failure, c.err)
				rig.Equal(t, "streamed", offsets, c.want)
				failures, kind := 0, telemetry.StreamFailed{}.Kind()
				if c.err != nil {
					failures = 1
				}
				rig.Equal(t, "counted", int(client.Snapshot().Counts[kind.Name]), failures)
				rig.Equal(t, "logged", logs.FilterMessage(kind.Message).Len(), failures)
			})
		})
	}
}
