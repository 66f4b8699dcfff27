// Package committer decides which offsets are safe to store, when to store
// them, and what a failure to do so means.
//
// Workers write their Progress. The Ledger holds, across restarts, each owned
// partition's progress beside what is stored for it. The committer actor sends
// the difference to a Store, one commit at a time, so that a retry can never
// overtake a newer commit. The rules are in policy.go and failure.go, which have
// no I/O, clock or lock.
//
// A commit's metadata also has the offsets that are finished past its position:
// see finished.go and metadata_map.go.
//
// Under exactly-once, workers also stage output in their Progress, and each
// commit is a transaction with all the output that its offsets have passed. An
// abort leaves that staged, to be sent again while its partition is owned. If the
// producer loses track of a transaction, nothing more is committed for the
// partitions until they have started again from the group's committed offsets.
//
// The partitions of a keyed actor share a State, and are committed together with it: see state.go.
//
// Without exactly-once, only a Companion stages output, and only the commits that have some are transactions.
//
// Locks are taken in this order: the Ledger's, a State's, a Progress's, and then any
// one of the others. None is held across I/O. A transaction holds the producer's turn from
// its beginning to its end, and takes the Ledger's lock inside that.
package committer
