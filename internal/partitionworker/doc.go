// Package partitionworker handles one partition: its position, the calls of its handler, and what follows when one fails.
//
//	Partition   the stable handle: the epoch, the failures, the application's commands   partition.go
//	worker      the actor of one incarnation; turns the runner's end into an exit reason worker.go
//	runner      takes events, steps the core, and starts calls                           runner.go
//	├── session     one epoch's core, and its effects                                    session.go
//	│   ├── lookAhead  how far it may go past an unfinished record                       lookahead.go
//	│   └── reader  brings runs from the source, and follows truncations and resets      reader.go
//	├── pool        the goroutines that call the handler for tasks                       pool.go
//	│   └── admission  the gates that each call passes, as the consumer's Flow sets them admission.go
//	├── stream      record after record, while the core has nothing pending              fastpath.go
//	├── host        the handler's other functions: Init, Cast, Flush, Terminate          host.go
//	│   └── casts   writes what Cast emits, with the acks that it gives                  casts.go
//	├── relay       a retry partition's calls, on their way to its source's Actor        companion.go
//	├── watchdog    reports slow calls, and ends hung ones                               watchdog.go
//	└── memory      what the runner holds, and gives up when it is not moving            isolation.go
//
// A partition may have sides, which try its parked records or run its timers: side.go, tries.go and timers.go.
// keyed.go joins it to a keyed actor's state.
//
// Package core makes the decisions. The seams around it are source.Source, gate.Gate, sink.Sink and acker.
//
// A runner works in turns, one at a time, and has no goroutine between them. A turn never blocks, and never runs the
// application's code: that happens after the turn, always through protect in invoke.go. So a runner answers even while
// its handler hangs.
//
// docs/architecture.md follows a failing record through the code, and gives the order of the locks.
package partitionworker
