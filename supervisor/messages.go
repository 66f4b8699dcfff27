package supervisor

// From an incarnation to its parent. Each names its sender, so that the parent
// can ignore an incarnation that it has abandoned.
type (
	// childStarted follows actor.Started; for a supervisor, that of its subtree.
	childStarted struct{ from *incarnation }
	// childExiting says that the reason is fixed, and the stop deadline runs.
	childExiting struct{ from *incarnation }
	// childExited follows actor.Stopped.
	childExited struct{ from *incarnation }
	// childRefunded gives restarts back to the sender's budget.
	childRefunded struct {
		from *incarnation
		n    int
	}
)

// To an incarnation.
type (
	// stopActor ends an actor after the messages that are already queued.
	stopActor struct{}
	// stopSupervisor ends a supervisor after its children.
	stopSupervisor struct{ reason Reason }
)

// From a supervisor to itself.
type (
	backoffOver   struct{ child *childState }
	stopOverdue   struct{ child *childState }
	requestsReady struct{}
)

// request is one call of Add, Remove or Hurry. Requests wait in a queue beside the
// mailbox, which would drop them at a stop and leave done uncalled.
type request struct {
	name  string
	add   *Child // nil for a removal
	done  func()
	hurry bool
}
