// Package wire turns Kafka's protocol into values and back: sockets and frames,
// the choice of versions, record batches and their codecs. It has no actors and
// makes no decision about retrying.
package wire
