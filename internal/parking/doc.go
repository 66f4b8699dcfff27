// Package parking keeps the records of one partition's broken keys in its parked topic, in order, and brings them
// back to be tried.
//
//	Lot       the handle of one ownership, whose lock guards its parts          lot.go
//	├── index     a queue for each key, which holds offsets and no records      index.go
//	├── filter    spares the records of other keys the lock                     filter.go
//	├── journal   what is to be written with the partition's next commit        journal.go
//	├── loader    which entries to read back, and those that are in memory      loader.go
//	├── Tries     the calls and orders that are under way                       tries.go
//	└── orders    what operators have asked for                                 orders.go
//	Contents  rebuilds the queues from the topic                                contents.go
//	Reader    reads the topic for a Lot, and is the Source of its tries         reader.go
//
// The topic is written only by the journal, in the transactions that commit the source's offset. So a record is in
// the topic once the offset has passed it, and a member that has lost the partition can write nothing. The owner reads
// the topic for as long as it has the partition: that is how it learns its entries' offsets, and hears of orders.
//
// A key has one try at a time. Its records leave the queue oldest first, and the key is live again once there are none.
package parking
