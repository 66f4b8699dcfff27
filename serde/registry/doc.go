// Package registry is a client of a Confluent-compatible schema registry. It also reads and writes that registry's
// wire format, in which a key or a value begins with its schema's id.
//
// Make one [Client] for your program with [New]. Give it to a codec from package avro, jsonschema or protobuf, or to
// the decoder of anyjson:
//
//	schemas, err := registry.New(registry.Config{URLs: []string{"http://localhost:8081"}})
//	if err != nil {
//		return err
//	}
//	orders, err := avro.New[Order](schemas, registry.Schema{}, registry.Options{})
//
// [Config] has the registry's addresses and credentials. A [Schema] is what a codec writes with. [Options] says under
// which subject it is found, and whether it may be registered. To add a format of your own, see [Format] and
// [NewCodec].
package registry
