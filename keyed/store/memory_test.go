package store_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/keyed/store"
	"github.com/troupe-go/troupe/keyed/store/storetest"
)

func TestMemory(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store { return store.Memory(store.DefaultMemoryLimit) })
}

// put gives 600 keys from first a value of this size, or removes them.
func put(p store.Partition, first, size int) error {
	changes := make([]store.Change, 600)
	for i := range changes {
		if changes[i].Key = fmt.Sprint(first + i); size > 0 {
			changes[i].Value = make([]byte, size)
		}
	}
	return p.Apply(changes, []byte("mark"))
}

func open(t *testing.T, s store.Store, number int32) store.Partition {
	p, err := s.Open("state", number)
	rig.Is(t, err, nil)
	return p
}

func TestMemoryForgetsClosedPartitionsBeforeItIsFull(t *testing.T) {
	s := store.Memory(1 << 20)
	p := open(t, s, 0)
	rig.Is(t, put(p, 0, 1000), nil)
	rig.Is(t, p.Close(), nil)
	rig.Is(t, put(open(t, s, 1), 0, 1000), nil)
	p = open(t, s, 0)
	rig.Is(t, new(storetest.Model).Check(t, p), nil)
	if err := put(p, 0, 1000); err == nil || !strings.Contains(err.Error(), "keyed/disk") {
		t.Errorf("past the limit, the error is %v", err)
	}
}

func TestMemoryUsesAgainTheRoomOfValuesThatWentOrShrank(t *testing.T) {
	p := open(t, store.Memory(2<<20), 0)
	for round := range 40 {
		rig.Is(t, put(p, 600*round, 1000), nil)
		rig.Is(t, put(p, 600*round, round%2), nil)
	}
}
