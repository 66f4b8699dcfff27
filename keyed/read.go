package keyed

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/troupe-go/troupe/internal/state"
)

// ErrNotRunning is the error of a read while no consumer in this process runs the actors.
var ErrNotRunning = errors.New("no consumer runs the keyed actor")

// ElsewhereError says that a partition belongs to another member of the group, or for the moment to none.
type ElsewhereError struct {
	Partition int32
	// Address is the membership.advertise of the member that last committed the partition. It is empty if that member has
	// none, or is this one. Around a rebalance it may be a former owner's, so forward a request only once.
	Address string
}

func (e *ElsewhereError) Error() string {
	if e.Address == "" {
		return fmt.Sprintf("partition %d is not here, and its owner has not told its membership.advertise", e.Partition)
	}
	return fmt.Sprintf("partition %d is at %q", e.Partition, e.Address)
}

func (a *Actors[S]) consumers() []*state.Tables {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.running
}

// Get returns a key's committed state. It waits while the key's partition is being restored. If that partition is not
// in this process, the error is an [*ElsewhereError].
func (a *Actors[S]) Get(ctx context.Context, key []byte) (s S, found bool, err error) {
	err = ErrNotRunning
	for _, tables := range a.consumers() {
		stored, failure := tables.Get(ctx, key)
		if errors.Is(failure, state.ErrStopped) {
			continue
		}
		if err = elsewhere(ctx, tables, failure); err == nil {
			return a.stateOf(ctx, stored)
		}
		if !errors.As(err, new(*ElsewhereError)) {
			break
		}
	}
	return s, false, err
}

func elsewhere(ctx context.Context, tables *state.Tables, err error) error {
	if notOwned := new(state.NotOwnedError); errors.As(err, &notOwned) {
		return &ElsewhereError{notOwned.Partition, tables.Owner(ctx, notOwned.Partition)}
	}
	return err
}

func (a *Actors[S]) stateOf(ctx context.Context, stored state.Found) (s S, found bool, _ error) {
	v, err := state.DecodeValue(stored.Value)
	if err == nil {
		err = a.decode(ctx, stored, v.State, &s)
	}
	if err != nil {
		return *new(S), false, err
	}
	return s, v.State != nil, nil
}

// Entry is a key with its state.
type Entry[S any] struct {
	Key   []byte
	State S
}

// Scan yields the committed state of every key whose partition is in this process, in no order. A state that does not
// decode is an error with its Key, and the scan goes on. Any other error is the last thing yielded, such as the
// [*ElsewhereError] of a partition that has moved meanwhile.
func (a *Actors[S]) Scan(ctx context.Context) iter.Seq2[Entry[S], error] {
	return func(yield func(Entry[S], error) bool) {
		consumers := a.consumers()
		if len(consumers) == 0 {
			yield(Entry[S]{}, ErrNotRunning)
		}
		for _, tables := range consumers {
			more, err := tables.Scan(ctx, func(stored state.Found) bool {
				s, found, err := a.stateOf(ctx, stored)
				return !found && err == nil || yield(Entry[S]{stored.Key, s}, err)
			})
			if more && err != nil {
				yield(Entry[S]{}, elsewhere(ctx, tables, err))
			}
			if !more || err != nil {
				return
			}
		}
	}
}
