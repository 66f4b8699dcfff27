// Package partitionworker handles one partition: its position, the decoding of
// its chunks, the calls of its handler, and what follows when one fails.
//
// A Partition is the stable handle. It holds what outlives a restart: the
// progress, the attempts spent, the application's orders and its mail. Each
// incarnation is a worker actor and a runner, which has no goroutine while it is idle.
// The runner does all that
// may block, and the worker watches it: it reports slow calls, fences hung ones,
// and turns the runner's end into an exit reason for the supervisor.
//
// The runner hands records to the handler straight from the decoder for as long
// as each call returns nil. Any other record becomes a task in the window, which
// lists unfinished work in offset order; the progress is the window's first offset.
// What a task has cost in attempts is its strike, which the Partition keeps by offset.
package partitionworker
