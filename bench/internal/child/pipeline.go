package child

import (
	"context"
	"time"
)

// Output names the topic that a pipeline writes.
func (j Job) Output() string { return j.Group + "-out" }

// Pipeline is Consumer for a function that also copies each record to the job's
// Output. It is measured until it returns, so that its last transaction counts.
func Pipeline(copyAll func(context.Context, Job, *Tally) error) Task {
	return Consumer(func(ctx context.Context, job Job, t *Tally) error {
		err := copyAll(ctx, job, t)
		t.result.Elapsed, t.result.CPU = time.Since(t.began), CPUTime()-t.cpuBefore
		return err
	})
}
