package dashboard

import (
	"slices"
	"time"

	"github.com/troupe-go/troupe/internal/brief"
	"github.com/troupe-go/troupe/telemetry"
)

// mostParked is as many keys as a partition's snapshot lists, so that those on the page are the oldest of all.
const mostParked = 10

// parked is the parked keys of the partitions that match the filter.
type parked struct {
	Keys    int         `json:"keys"`
	Records int         `json:"records"`
	Oldest  []parkedKey `json:"oldest,omitempty"`
}

// parkedKey has its times as durations, since the browser's clock may differ from this one.
type parkedKey struct {
	telemetry.ParkedKey
	Consumer string        `json:"consumer"`
	Age      time.Duration `json:"age_ns"`
	NextTry  time.Duration `json:"next_try_ns"`
}

func (p *parked) add(r row) {
	if r.Parked == nil {
		return
	}
	p.Keys += r.Parked.Keys
	p.Records += r.Parked.Records
	for _, key := range r.Parked.Oldest {
		key.Key = brief.Text(key.Key)
		p.Oldest = append(p.Oldest, parkedKey{key, r.Consumer, max(0, time.Since(key.Since)), max(0, time.Until(key.Due))})
	}
	slices.SortStableFunc(p.Oldest, func(a, b parkedKey) int { return a.Since.Compare(b.Since) })
	p.Oldest = p.Oldest[:min(len(p.Oldest), mostParked)]
}
