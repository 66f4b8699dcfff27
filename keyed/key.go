package keyed

import (
	"reflect"
	"slices"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/state"
)

// Key gives a call its key's state and timers. It is valid only during that call, and changes to it take effect only
// if the call returns nil.
type Key[S any] struct {
	// Key must not be changed, nor kept after the call.
	Key []byte
	// State is the zero S for a key that has none. It is stored after the call.
	State S

	call            *state.Call
	timers          []state.Timer
	exists, deleted bool
}

// Exists reports whether the key had state when the call began.
func (k *Key[S]) Exists() bool { return k.exists }

// Delete removes the key's state and timers. State is zero afterwards. What the call sets after this is kept.
func (k *Key[S]) Delete() {
	var zero S
	k.State, k.timers, k.deleted = zero, nil, true
}

// hasState reports whether State is to be stored.
func (k *Key[S]) hasState() bool {
	none := k.deleted || !k.exists && k.call.ForTimer()
	return !none || !reflect.ValueOf(&k.State).Elem().IsZero()
}

// SetTimer schedules a call of the actor's Timer function with name, at that time or as soon after as possible. It
// replaces the key's timer of that name. The call comes after the records whose timestamps are before that time, and
// before the key's later records.
func (k *Key[S]) SetTimer(name string, at time.Time) {
	k.CancelTimer(name)
	due := max(1, at.Add(time.Millisecond-1).UnixMilli()) // never early
	k.timers = append(k.timers, state.Timer{Name: name, Due: due})
}

// CancelTimer removes the key's timer of that name, if it has one.
func (k *Key[S]) CancelTimer(name string) {
	k.timers = slices.DeleteFunc(k.timers, func(t state.Timer) bool { return t.Name == name })
}

// Timer returns the time of the key's timer of that name, if it has one.
func (k *Key[S]) Timer(name string) (at time.Time, ok bool) {
	for _, t := range k.timers {
		if t.Name == name {
			return time.UnixMilli(t.Due), true
		}
	}
	return at, false
}

// Emit sends a copy of m, in the same transaction as the call's state. The actor can return its error as it is, as
// with [troupe.Emit].
func (k *Key[S]) Emit(to troupe.Target, m troupe.Message) error {
	return troupe.Emit(k.call, troupe.Record{}, to, m)
}
