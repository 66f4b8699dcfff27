// Package coordinator makes a consumer a member of its group, and is the only
// package that starts and stops workers.
//
// A protocol (classic, consumer, or manual assignment) is a state machine with
// no I/O and no clock: inputs in, actions out. The manager actor carries the
// actions out. Member is the stable handle, and holds what outlives the manager.
//
// Partitions are given up in this order: drain, terminate the handlers, tell the
// listener, commit, and only then tell the group. Lost ones are fenced at once,
// and nothing is committed for them.
//
// The manager's own fields need no lock, and Member's need Member.mu. That lock comes before a partition's.
package coordinator
