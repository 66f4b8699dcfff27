package deadletter_test

import (
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/deadletter"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
)

func TestFiltersPickByKeyErrorAndTime(t *testing.T) {
	s := newScene(t, 1)
	s.CreateTopic(s.dlq(), 1)
	hour := func(n int64) time.Time { return time.Unix(1_700_000_000+3600*n, 0) }
	s.stock(5, func(e *envelope.Entry) {
		e.Key = [][]byte{[]byte("ann"), []byte("anna"), nil, []byte("ann"), []byte("ann")}[e.Offset]
		e.Error, e.FailedAt = []string{"a timeout came", "refused"}[e.Offset%2], hour(e.Offset)
		if e.Offset == 4 {
			*e = envelope.Protection{Payload: troupe.Redacted}.Apply(*e)
		}
	})
	store := s.store()
	for name, c := range map[string]struct {
		deadletter.Filter
		want []int64
	}{
		"key":             {deadletter.Filter{Key: []byte("ann")}, []int64{0, 3}},
		"no key":          {deadletter.Filter{Key: []byte{}}, []int64{2}},
		"error":           {deadletter.Filter{Error: "timeout"}, []int64{0, 2}},
		"key, with limit": {deadletter.Filter{Key: []byte("ann"), Error: "refused", Limit: 1}, []int64{3}},
		"since":           {deadletter.Filter{Since: hour(3)}, []int64{3, 4}},
		"between":         {deadletter.Filter{Since: hour(1), Until: hour(3)}, []int64{1, 2}},
	} {
		rig.Equal(t, name, open(t, store, c.Filter), c.want)
	}
	rig.Equal(t, "the count of open entries after filtered listings", store.Stats().Open, -1)
	_, err := store.Resolve(t.Context(), deadletter.Filter{Since: hour(2), Until: hour(1)})
	_ = rig.ErrorAs[error](t, err, "Since must be before")
}

func TestAnEntryThatAFilterCannotSeeIntoStaysOpen(t *testing.T) {
	s := newScene(t, 1)
	s.cfg.Failure.DeadLetterKeyID, s.cfg.Failure.DeadLetterKeys = "k", map[string]troupe.Secret{"k": key(1)}
	s.Feed(1)
	s.Start(s.cfg, s.failing(0)).CatchUp()
	right := s.store()
	filter := deadletter.Filter{Error: "boom", IDs: []string{list(t, right, all)[0].ID()}}
	s.cfg.Failure.DeadLetterKeys = map[string]troupe.Secret{"k": key(2)}
	result, err := s.store().Resolve(t.Context(), filter)
	rig.Is(t, err, deadletter.ErrSealed)
	rig.Equal(t, "with the wrong key", result, deadletter.Result{Left: 1})
	result, err = right.Replay(t.Context(), filter)
	rig.Is(t, err, nil)
	rig.Equal(t, "with the right key", result, deadletter.Result{Closed: 1})
}
