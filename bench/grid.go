package main

import (
	"fmt"
	"math"
	"slices"
)

// grid holds the samples of one measure, with a row for each client and a column for each workload, in the order in
// which they were first added.
type grid struct {
	rows    []client
	columns []string
	samples map[cell][]float64 // each sorted
}

type cell struct {
	row    client
	column string
}

func (g *grid) add(row client, column string, sample float64) {
	if g.samples == nil {
		g.samples = map[cell][]float64{}
	}
	if !slices.Contains(g.rows, row) {
		g.rows = append(g.rows, row)
	}
	if !slices.Contains(g.columns, column) {
		g.columns = append(g.columns, column)
	}
	at := cell{row, column}
	g.samples[at] = append(g.samples[at], sample)
	slices.Sort(g.samples[at])
}

// median is NaN for a cell with no samples.
func (g *grid) median(row client, column string) float64 {
	s := g.samples[cell{row, column}]
	if len(s) == 0 {
		return math.NaN()
	}
	return (s[(len(s)-1)/2] + s[len(s)/2]) / 2
}

func (g *grid) medians(rows []client, column string) (medians []float64) {
	for _, row := range rows {
		medians = append(medians, g.median(row, column))
	}
	return medians
}

// table shows each cell's median, and half its range as a share of that.
func (g *grid) table(title, format string) table {
	t := table{append([]string{title}, g.columns...)}
	for _, c := range g.rows {
		row := []string{c.name}
		for _, column := range g.columns {
			s, median := g.samples[cell{c, column}], g.median(c, column)
			row = append(row, fmt.Sprintf(format+" ±%.0f%%", median, 50*(s[len(s)-1]-s[0])/median))
		}
		t = append(t, row)
	}
	return t
}

func geometricMean(values []float64) float64 {
	var logs float64
	for _, v := range values {
		logs += math.Log(v)
	}
	return math.Exp(logs / float64(len(values)))
}

func mebibytes(bytes int64) float64 { return float64(bytes) / (1 << 20) }
