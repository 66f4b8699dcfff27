package state

import (
	"github.com/troupe-go/troupe/keyed/store"
)

// Actor is what package keyed tells a consumer of its actor.
type Actor struct {
	Name  string
	Store store.Store
	// Place, unless nil, returns the partition that a key belongs in.
	Place func(topic string, key []byte, partitions int32) int32
	// Timer runs one of a key's timers.
	Timer func(c *Call, name string) error
	// Bind gives the actor the tables of a consumer, until that has stopped.
	Bind func(*Tables) (unbind func(), err error)
}

// Slot lets a troupe.Handler, which embeds it, carry an Actor with no trace in the public API.
type Slot struct{ actor *Actor }

func (s *Slot) slot() *Slot { return s }

type holder interface{ slot() *Slot }

// Put gives a handler its actor.
func Put(h holder, a *Actor) { h.slot().actor = a }

// Of returns a handler's actor, or nil.
func Of(h holder) *Actor { return h.slot().actor }
