// Pipeline splits each record of a topic into words, and writes those of four
// letters or more to a second topic that exists, keyed by the word. With
// -transactional-id, which must differ between instances, it is exactly-once.
//
//	go run ./examples/pipeline -topic lines -to words -transactional-id words-0
package main

import (
	"context"
	"flag"
	"fmt"
	"strings"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/examples/internal/example"
	"github.com/troupe-go/troupe/pipeline"
	"github.com/troupe-go/troupe/serde"
)

var (
	to    = flag.String("to", "words", "the topic to write")
	id    = flag.String("transactional-id", "", "makes the pipeline exactly-once")
	limit = flag.Int64("records", 0, "stop after this many records (default: on a signal)")
)

func main() { example.Main("pipeline", run) }

func run(ctx context.Context, cfg troupe.Config) (err error) {
	words := pipeline.FlatMap(pipeline.From(serde.String()), func(_ context.Context, r serde.Record[string]) ([]string, error) {
		return strings.Fields(strings.ToLower(r.Value)), nil
	})
	long := pipeline.Filter(words, func(_ context.Context, r serde.Record[string]) (bool, error) {
		return len([]rune(r.Value)) >= 4, nil
	})
	p := pipeline.To(long, pipeline.Sink[string]{
		Topic:  *to,
		Values: serde.String(),
		Route: func(_ context.Context, r serde.Record[string], out *pipeline.Output[string]) error {
			out.Key = []byte(r.Value)
			return nil
		},
	})

	cfg.Producer.TransactionalID = *id
	var summary pipeline.Summary
	if *limit > 0 {
		summary, err = p.RunFor(ctx, cfg, *limit)
	} else {
		summary, err = p.Run(ctx, cfg)
	}
	fmt.Printf("%d records gave %d words\n", summary.Processed, summary.Emitted)
	return err
}
