// Command troupe runs the benchmarks' jobs with Troupe.
package main

import (
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/bench/internal/child"
)

func main() {
	child.Main(map[string]child.Task{
		"rebalance":      child.Rebalancer(member),
		"each":           consumer(each, false),
		"batches":        consumer(batches, false),
		"each-reuse":     consumer(each, true),
		"batches-reuse":  consumer(batches, true),
		"each-scraped":   child.Consumer(scraped),
		"each-unhurried": child.Consumer(unhurried),
		"actors":         consumer(actors, false),
		"typed":          consumer(typed, false),
		"stream":         child.Consumer(stream),

		"produce":   child.Producer(connectProducer),
		"pipeline":  child.Pipeline(transact),
		"caught-up": child.CaughtUp(consumeValues),
		"latency":   child.Latency(connectProducer, consumeValues),

		"slow":               concurrent(1, slowCall),
		"slow-concurrent":    concurrent(128, slowCall),
		"instant-concurrent": concurrent(128, 0),
		"by-key":             concurrent(child.Lanes, 0),
		"dead-letters":       child.Pipeline(deadLetters),
		"deferred":           consumer(deferred, false),

		"share":   shareMembers(1),
		"share-8": shareMembers(8),

		"no-key-broken":  withBrokenKey(""),
		"one-key-broken": withBrokenKey("key-000"),
		"park-all":       parkAll,
		"keyed-memory":   child.Keyed(countInMemory),
		"keyed-disk":     child.Keyed(countOnDisk),

		"one-paused":         withOneBad(true, troupe.Backoff{}),
		"one-panicking":      withOneBad(false, troupe.Backoff{}),
		"one-panicking-fast": withOneBad(false, troupe.Backoff{Min: 10 * time.Millisecond, Max: 10 * time.Millisecond}),
	})
}
