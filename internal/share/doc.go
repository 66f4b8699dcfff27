// Package share acquires and acknowledges the records of a share group (KIP-932).
//
//	shares
//	├── router             finds each partition's leader
//	└── session × broker   one share session on one socket: fetches, acknowledges and renews
//
// [Group] is the stable handle. It has a [Partition] for each assigned partition, which lists the records that the
// member has locked. That list outlives the partition's worker, so a restart spends no delivery. A worker reaches it
// through a [Reader].
//
//	locks.go     the locked offsets of a partition, and what is owed for each
//	decode.go    from a response's batches and acquired ranges to deliveries
//	demand.go    how many records to ask for
//	suspects.go  records that may have killed a process, which run alone
//	request.go   what a session sends next, and answer.go what it makes of the reply
//	setup.go     the group's configs on the broker
//
// The Group's lock guards all partitions and readers. It comes after a worker's, and before the budget's.
package share
