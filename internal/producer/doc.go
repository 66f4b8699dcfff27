// Package producer batches records and writes them, each once and in order.
//
// Send encodes a record into its partition's open batch, under that partition's
// lock. Only whole batches reach the actor, which numbers them through each
// partition's sequencer, sends them, and resolves their futures. A goroutine
// per topic, alive only while there is something to learn, finds its partitions
// and places the records that were sent before they were known.
//
// Batches, sequence numbers and the brokers' replies all live in the Producer and
// not in the actor or its mailbox, so a restart loses none and repeats none.
//
// Locks are taken in this order: sender, topic, partition; then an outcome's, the packers' or an inbox's.
// None is held while the application's code runs.
package producer
