// Command troupe runs the benchmarks' jobs with Troupe.
package main

import "github.com/troupe-go/troupe/bench/internal/child"

func main() {
	child.Main(map[string]child.Task{
		"each":          consumer(each, false),
		"batches":       consumer(batches, false),
		"each-reuse":    consumer(each, true),
		"batches-reuse": consumer(batches, true),
	})
}
