//go:build unix

package main

import (
	"testing"

	"github.com/troupe-go/troupe/internal/rig"
)

func TestEachFlawInTheInputIsCountedAndFailsTheRun(t *testing.T) {
	// Records 0 to 6 were acknowledged, 7 was aborted, and the outcome of 8 and 9 is unknown. 0 and 6 share a partition.
	for name, c := range map[string]struct {
		log  []uint32
		want producersReport
	}{
		"none":                   {[]uint32{0, 1, 2, 3, 4, 5, 6}, producersReport{}},
		"none, with the unknown": {[]uint32{0, 1, 2, 3, 4, 5, 6, 8, 9}, producersReport{}},
		"lost":                   {[]uint32{0, 1, 2, 3, 4, 6}, producersReport{Lost: 1}},
		"duplicate":              {[]uint32{0, 1, 2, 3, 4, 5, 6, 0}, producersReport{Duplicates: 1}},
		"out of order":           {[]uint32{6, 1, 2, 3, 4, 5, 0}, producersReport{OutOfOrder: 1}},
		"aborted":                {[]uint32{0, 1, 2, 3, 4, 5, 6, 7}, producersReport{AbortedVisible: 1}},
		"torn":                   {[]uint32{0, 1, 2, 3, 4, 5, 6, 9}, producersReport{Torn: 1}},
		"never sent":             {[]uint32{0, 1, 2, 3, 4, 5, 6, 10}, producersReport{Corrupt: 1}},
	} {
		audit := newLogAudit([]*writer{{
			writerKind: writerKind{transactional: true}, numbered: 10, sent: []sentBurst{{7, acknowledged}, {1, aborted}, {2, unknown}},
		}})
		for _, number := range c.log {
			audit.add(record(0, number))
		}
		r, flawless := report{Producers: audit.finish()}, c.want == producersReport{}
		c.want.InLog, c.want.Committed, c.want.Aborted = int64(len(c.log)), 1, 1
		rig.Equal(t, name, r.Producers, c.want)
		r.Producers.Acknowledged = 7
		r.conclude()
		rig.Equal(t, name+": held", r.Held, flawless)
	}
}

func TestEachFlawInTheOutputIsCountedAndFailsTheRun(t *testing.T) {
	for name, c := range map[string]struct {
		outputs []int64
		want    pipelineReport
	}{
		"none":             {[]int64{0, 2}, pipelineReport{}},
		"missing":          {[]int64{2}, pipelineReport{Missing: 1}},
		"duplicate":        {[]int64{0, 2, 2}, pipelineReport{Duplicates: 1}},
		"out of order":     {[]int64{2, 0}, pipelineReport{OutOfOrder: 1}},
		"of aborted input": {[]int64{0, 1, 2}, pipelineReport{WithoutInput: 1}},
		"past the input":   {[]int64{0, 2, 3}, pipelineReport{WithoutInput: 1}},
	} {
		var audit outputAudit
		audit.expect(0, 0)
		audit.expect(0, 2)
		for _, offset := range c.outputs {
			audit.add(0, outputFor(offset))
		}
		r, flawless := report{Pipeline: audit.report, Producers: producersReport{Acknowledged: 2}}, c.want == pipelineReport{}
		c.want.Outputs = int64(len(c.outputs))
		rig.Equal(t, name, r.Pipeline, c.want)
		r.conclude()
		rig.Equal(t, name+": held", r.Held, flawless)
	}
}
