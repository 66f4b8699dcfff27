// Package kafka is the vocabulary that Troupe's packages share: records,
// headers, partitions and the broker's error codes. It does no I/O.
package kafka
