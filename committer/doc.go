// Package committer decides which offsets are safe to store, when to store
// them, and what a failure to do so means.
//
// Workers write their Progress. The Ledger holds, across restarts, each owned
// partition's progress beside what is stored for it. The committer actor sends
// the difference to a Store, one request at a time, so that a retry can never
// overtake a newer commit.
package committer
