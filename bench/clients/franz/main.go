// Command franz runs the benchmarks' jobs with franz-go.
package main

import "github.com/troupe-go/troupe/bench/internal/child"

func main() {
	child.Main(map[string]child.Task{"consume": consumer(false), "consume-pools": consumer(true)})
}
