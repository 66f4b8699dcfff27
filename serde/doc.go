// Package serde gives handlers and senders Go values in place of bytes.
//
// A [Decoder] turns a record into a value, and [Each] and [Batches] make a handler
// of one. An [Encoder] does the reverse, for a [Sender]. Strings and plain JSON are
// here. The schema registry's formats are in the subpackages avro, jsonschema and
// protobuf, so that a program links only the ones that it uses.
//
// A value that cannot be decoded goes to failure.on_decode. A registry that cannot
// be reached is waited for, and is never held against a record.
package serde
