// Package kafka holds the plain data and the errors that Troupe's packages share:
// records, headers, partitions, a cluster's topics and groups, dead letters, and
// the broker's error codes. It does no I/O.
//
// Package troupe re-exports the types that its own functions take and return.
package kafka
