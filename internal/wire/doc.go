// Package wire turns Kafka's protocol into values and back: sockets and frames,
// the choice of versions, record batches and their codecs. It has no actors and
// makes no decision about retrying.
//
// A Conn's lock and the buffer pool's are each held alone, and never while a hook or a call's Done runs.
package wire
