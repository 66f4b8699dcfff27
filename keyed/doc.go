// Package keyed gives each key an actor, whose state and timers outlive crashes and follow the key's partition.
//
// [New] takes a codec for the state and an [Actor]. Its Handler runs in any consumer that has a group, and makes that
// exactly-once: state, timers, output and offsets commit in one Kafka transaction. A call works on a [Key], and changes
// nothing unless it returns nil.
//
// State is kept in a compacted topic, with a copy in a store: memory by default, or package keyed/disk. [Actors.Get] and
// [Actors.Scan] read what is committed, on any goroutine.
//
// docs/keyed.md is the guide.
package keyed
