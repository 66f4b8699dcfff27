// Package serde lets handlers and senders work with Go values in place of bytes. This consumer decodes each record's
// JSON into an Order:
//
//	err := troupe.Run(ctx, cfg, serde.Each(serde.JSON[Order](), func(ctx context.Context, r serde.Record[Order]) error {
//		fmt.Println(r.Value.ID, r.Value.Cents)
//		return nil
//	}))
//
// # Reading
//
// A [Decoder] turns a record into a value. [Each] and [Batches] make a handler that gets the result, as a typed
// [Record]. Inside a plain handler, call [Decode] or [DecodeKey].
//
// If a value cannot be decoded, the setting failure.on_decode says what happens to its record. If a schema registry
// cannot be reached, the record waits, and spends none of its attempts.
//
// # Sending
//
// An [Encoder] turns a value into bytes. [NewSender] takes one for keys and one for values, and returns a [Sender] of
// typed messages.
//
// # Formats
//
// A [Codec] is both a Decoder and an Encoder. [JSON], [String] and [Bytes] are here. The formats that use a schema
// registry are in the subpackages avro, jsonschema and protobuf, so that a program links only those that it uses.
//
// docs/serde.md is the guide.
package serde
