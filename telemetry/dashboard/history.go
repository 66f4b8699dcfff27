package dashboard

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/troupe-go/troupe"
)

const (
	samplePeriod = 2 * time.Second
	samplesKept  = 150
)

// trend is lag in records and records per second, oldest first, one sample for each samplePeriod.
type trend struct {
	Lag  []float32 `json:"lag"`
	Rate []float32 `json:"rate"`
}

func (t *trend) add(lag int64, rate float64) {
	drop := max(0, len(t.Lag)+1-samplesKept)
	t.Lag = append(slices.Delete(t.Lag, 0, drop), float32(lag))
	t.Rate = append(slices.Delete(t.Rate, 0, drop), float32(math.Round(rate*10)/10))
}

func (t *trend) clone() trend {
	return trend{append([]float32{}, t.Lag...), append([]float32{}, t.Rate...)}
}

type owned struct {
	consumer string
	troupe.TopicPartition
}

func (o owned) compare(other owned) int {
	return cmp.Or(cmp.Compare(o.consumer, other.consumer), o.Compare(other.TopicPartition))
}

type partitionTrend struct {
	trend
	handled int64
}

// history holds the trends of the process, and of the partitions that it now owns.
type history struct {
	mu         sync.Mutex
	at         time.Time
	total      trend
	partitions map[owned]*partitionTrend
}

func (h *history) follow(ctx context.Context, m *troupe.Monitor) {
	tick := time.NewTicker(samplePeriod)
	defer tick.Stop()
	for ctx.Err() == nil {
		h.sample(snapshots(m))
		select {
		case <-tick.C:
		case <-ctx.Done():
		}
	}
}

func snapshots(m *troupe.Monitor) (all []troupe.Snapshot) {
	for _, c := range m.Consumers() {
		s := c.Snapshot()
		if s.Stopped {
			s.Partitions = nil
		}
		all = append(all, s)
	}
	return all
}

func (h *history) sample(consumers []troupe.Snapshot) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now, current := time.Now(), make(map[owned]*partitionTrend, len(h.partitions))
	elapsed := max(now.Sub(h.at), samplePeriod/2).Seconds()
	var totalLag int64
	var totalRate float64
	for _, c := range consumers {
		for _, p := range c.Partitions {
			key := owned{c.Name, p.TopicPartition}
			t := h.partitions[key]
			if t == nil {
				t = new(partitionTrend)
			}
			if p.Handled < t.handled { // it was assigned anew
				t.handled = 0
			}
			lag, rate := max(0, p.Lag), float64(p.Handled-t.handled)/elapsed
			t.add(lag, rate)
			t.handled, current[key] = p.Handled, t
			totalLag, totalRate = totalLag+lag, totalRate+rate
		}
	}
	h.total.add(totalLag, totalRate)
	h.at, h.partitions = now, current
}

// fill gives a page its trends.
func (h *history) fill(s *state) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s.Trend = h.total.clone()
	for i := range s.Rows {
		row, t := &s.Rows[i], new(trend)
		if known := h.partitions[owned{row.Consumer, row.TopicPartition}]; known != nil && row.Owner == "" {
			t = &known.trend
		}
		row.Trend = t.clone()
	}
}
