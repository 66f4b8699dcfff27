// Package committer decides which offsets are safe to store, when to store
// them, and what a failure to do so means.
//
// Workers write their Progress. The Ledger holds, across restarts, each owned
// partition's progress beside what is stored for it. The committer actor sends
// the difference to a Store, one request at a time, so that a retry can never
// overtake a newer commit.
//
// Under exactly-once, workers also stage Output in their Progress, and each
// commit is a transaction with all the output that its offsets have passed. An
// abort leaves that staged, to be sent again while its partition is owned.
package committer
