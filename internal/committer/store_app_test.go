package committer_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/kafka"
)

// deaf is a store whose Load ignores its context.
type deaf struct {
	committer.OffsetStore
	release chan struct{}
}

func (d deaf) Load(context.Context, []kafka.TopicPartition) (map[kafka.TopicPartition]committer.StoredOffset, error) {
	<-d.release
	return nil, nil
}

func TestALoadThatIgnoresItsContextFailsAtTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, tp := deaf{release: make(chan struct{})}, kafka.TopicPartition{Topic: "t"}
		defer close(store.release)
		loaded := committer.NewAppStore(store, time.Second).Load(t.Context(), []kafka.TopicPartition{tp})
		if !errors.Is(loaded[tp].Err, context.DeadlineExceeded) {
			t.Fatalf("got %+v", loaded[tp])
		}
	})
}
