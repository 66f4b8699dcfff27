// Package registry talks to a Confluent-compatible schema registry, and frames keys
// and values in its wire format. Make one [Client] for the program, and give it to
// the codecs of the packages avro, jsonschema, protobuf and anyjson.
package registry
