// Command franz runs the benchmarks' jobs with franz-go.
package main

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe/bench/internal/child"
)

func main() {
	child.Main(map[string]child.Task{
		"consume":       consumer(style{}),
		"consume-pools": consumer(style{pooled: true}),
		"typed":         consumer(style{decode: withEncodingJSON}),
		"typed-go-json": consumer(style{decode: withGoJSON}),
		"stream":        consumer(style{alone: true}),
		"by-key":        child.Consumer(byKey),
		"share":         child.Consumer(share),
		"produce":       child.Producer(connectProducer),
		"pipeline":      child.Pipeline(transact),
		"caught-up":     child.CaughtUp(consumeValues),
		"latency":       child.Latency(connectProducer, consumeValues),
		"rebalance":     child.Rebalancer(member()),
		"rebalance-1s":  child.Rebalancer(member(kgo.HeartbeatInterval(time.Second))),
	})
}
