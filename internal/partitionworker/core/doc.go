// Package core decides what a partition does next. It is a state machine with no I/O, no clock and no lock:
// [Core.Step] takes an [Event] and returns [Effect]s, which the partition's runner carries out.
//
// Records arrive in runs. While nothing is unfinished and nothing has failed, a whole run is streamed to the handler,
// and the core hears only how far that got. Otherwise each record, or batch, becomes a [Task]:
//
//	pending ─► calling ─► (awaiting an ack) ─► (writing output) ─► finished
//	   ▲          │               │                   │
//	   └──────────┴─── failed ────┴───────────────────┘ ─► setting aside ─► finished
//
// The window lists the unfinished tasks, and its oldest offset is the partition's position. A [Scheduler] says which
// task may be called next. A call's result is an [Outcome]. A failure is added to the task's [History], which outlives
// the core in [Failures], and [Decide] says what follows.
//
// What is finished past the position goes into the commit, as a map. A [LookAhead] keeps that within its room.
//
// The scripts in testdata show each of these paths.
package core
