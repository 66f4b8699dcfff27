// Package store defines where keyed actors keep their committed state between calls. The default is [Memory], with
// [DefaultMemoryLimit]. To change the limit, give keyed.New this option:
//
//	option := keyed.WithStore(store.Memory(4 << 30))
//
// Package keyed/disk has a store on disk. To write your own, implement [Store] and [Partition], and check them with
// package storetest.
//
// A store is only a copy of the state topic. If it is lost, it is restored from Kafka.
package store

import "errors"

// ErrCorrupt marks an error that rebuilding the partition from Kafka would mend. Any other error stops the consumer.
var ErrCorrupt = errors.New("the store is corrupt")

// Store keeps the state of partitions.
type Store interface {
	// Open returns a partition of a state topic, as its last Apply left it or as any earlier one did, or else empty.
	// A partition is not opened again before it has been closed.
	Open(topic string, partition int32) (Partition, error)
}

// Partition is the state of one partition's keys. Get and Scan may be called on any goroutine, also during the other
// methods, which are called one at a time. Nothing is called during or after Close. Nobody changes the bytes that are
// passed in or out.
type Partition interface {
	// Mark returns the mark that the last Apply was given, or nil. It says how much of the state topic the partition has.
	Mark() []byte
	// Apply makes the changes in order, and sets the mark. After a crash, the keys are as of the mark that is found.
	Apply(changes []Change, mark []byte) error
	// Get returns a key's value, or nil.
	Get(key []byte) ([]byte, error)
	// Scan yields each key once, in any order, until yield returns false. yield may take long, and may call Get.
	Scan(yield func(key string, value []byte) bool) error
	// Timers yields each key whose Due is not zero.
	Timers(yield func(key string, due int64)) error
	// Clear removes every key, and the mark.
	Clear() error
	Close() error
}

// Change is a key's new value, or with nil its removal.
type Change struct {
	Key   string
	Value []byte
	// Due is the time of the key's earliest timer, in milliseconds since 1970, or zero.
	Due int64
}
