// Command warehouse gathers records from all its partitions, and writes each collection to a file of JSON lines.
// Offsets are committed only once the file is complete.
//
//	go run ./examples/warehouse -broker localhost:9092 -topic orders -dir /tmp
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/examples/internal/example"
)

var dir = flag.String("dir", os.TempDir(), "where to write the files")

func main() { example.Main("warehouse", run) }

func run(ctx context.Context, cfg troupe.Config) error {
	limits := troupe.Limits{Records: 10_000, Bytes: 8 << 20, Wait: 2 * time.Second}
	return troupe.Run(ctx, cfg, troupe.Collect(limits, func(_ context.Context, c troupe.Collection) error {
		name, err := write(c)
		if err != nil {
			return troupe.RetryAfter(0, err) // the disk is at fault, not the records
		}
		fmt.Printf("wrote %d records to %s\n", c.Len(), name)
		return nil
	}))
}

type row struct {
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Value     []byte `json:"value"`
}

// write gives the file its name only when it is whole.
func write(c troupe.Collection) (string, error) {
	file, err := os.CreateTemp(*dir, "records-*.part")
	if err != nil {
		return "", err
	}
	defer os.Remove(file.Name())
	out := bufio.NewWriter(file)
	lines := json.NewEncoder(out)
	for r := range c.All() {
		_ = lines.Encode(row{r.Partition, r.Offset, r.Value}) // Flush reports a failed write
	}
	if err := errors.Join(out.Flush(), file.Sync(), file.Close()); err != nil {
		return "", err
	}
	name := strings.TrimSuffix(file.Name(), ".part") + ".jsonl"
	return name, os.Rename(file.Name(), name)
}
