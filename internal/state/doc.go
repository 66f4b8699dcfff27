// Package state keeps what a keyed actor knows of each key, and commits it with the offsets of the actor's input.
//
//	Tables   a consumer's tables, its state topic, and reads of committed state    tables.go, read.go
//	Table    one ownership of one partition of the state topic                     table.go
//	├── Key       a key, locked for its calls                                      key.go
//	├── Call      what one call would change                                       call.go
//	├── Input     which records of one topic the state includes                    input.go
//	├── schedule  when each key's next timer is due                                schedule.go
//	├── journal   what has changed, and is not yet in the store                    journal.go
//	└── replica   the store's copy of what is committed                            replica.go, restore.go
//
// The rule: a call that has succeeded is applied in one step, under the table's lock. That step changes the key's state
// and timers, adds the call's output, and notes that its record is finished. A commit takes all that has been applied,
// under the same lock, and ends with a checkpoint that lists the finished records. So each transaction leaves a state
// that is the result of exactly those records, and one of them that is delivered again is passed over.
//
// The table's lock comes after the Ledger's and a Partition's, and before a Progress's and a parking.Lot's.
package state
