// Package events takes what the actors report to where it is seen: the log, the
// counters, the totals, the journal, and the application's subscribers. The logger and each
// subscriber sit behind a bounded queue, so none of them can stall or crash an actor.
//
// Locks are taken in this order: Bus, then an outlet's inbox. The tally's and the Journal's are held alone.
package events
