package supervisor

import "sync/atomic"

// Handle addresses whichever incarnation of a [Child] is running. The zero
// value is ready for use, on any goroutine.
//
// A handle is bound before the child's New is called. So if a sender writes
// shared state and then calls Send, and the actor reads that state on
// actor.Started, the actor misses no change.
type Handle struct {
	current atomic.Pointer[incarnation]
}

// Send queues msg. It drops msg and returns false if no incarnation is running,
// or if msg is nil. A queued message is still lost if the incarnation crashes
// or exits before its turn.
func (h *Handle) Send(msg any) bool {
	in := h.current.Load()
	return in != nil && in.send(msg)
}
