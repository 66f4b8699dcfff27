// Package pipeline reads topics, transforms their records and writes the results
// to other topics: a source, then any maps, filters and flat-maps, then a sink.
//
// A pipeline is a handler, so the consumer's config and failure policies apply to
// it, and its steps may return any error that a handler can. It is at-least-once,
// and exactly-once when producer.transactional_id is set.
package pipeline
