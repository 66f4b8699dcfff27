package troupe

import (
	"errors"
	"fmt"

	"github.com/troupe-go/troupe/internal/schema"
)

// Rate is a number of records in a unit of time: "40/s", "600/m" or "1000/h". The zero value, and [None], are no limit.
type Rate string

// perSecond returns zero for no limit.
func (r Rate) perSecond(p *schema.Problems) float64 {
	perSecond, err := schema.ParseRate(string(r))
	if err != nil {
		p.Add("rate_limit", fmt.Sprintf("%q is no rate: %v", string(r), err))
	}
	return perSecond
}

// SetRateLimit replaces rate_limit, for every call that has not begun.
func (c *Consumer) SetRateLimit(limit Rate) error {
	var p schema.Problems
	perSecond := limit.perSecond(&p)
	if len(p) == 0 {
		c.flow.SetRateLimit(perSecond)
	}
	return errors.Join(p...)
}

// SetConcurrency changes concurrency, for every call that has not begun. It never changes which records stay in
// order. So it cannot raise a concurrency that was 1 at the start. And after it lowers concurrency to 1, other keys
// can still overtake one that fails.
func (c *Consumer) SetConcurrency(calls int) error {
	var p schema.Problems
	checkConcurrency(&p, calls)
	p.Check(calls <= 1 || c.flow.Concurrent(), "concurrency", "was 1 at the start, so each partition is handled in order; start with 2 or more to change it")
	if len(p) == 0 {
		c.flow.SetConcurrency(calls)
	}
	return errors.Join(p...)
}

func checkConcurrency(p *schema.Problems, calls int) {
	p.Check(calls >= 1 && calls <= maxConcurrency, "concurrency", "must be between 1 and 65536")
}

// SetMaxConcurrency replaces max_concurrency, for every call that has not begun. Zero is no limit.
func (c *Consumer) SetMaxConcurrency(calls int) error {
	var p schema.Problems
	p.Check(calls >= 0, "max_concurrency", "must not be negative")
	if len(p) == 0 {
		c.flow.SetMaxConcurrency(calls)
	}
	return errors.Join(p...)
}
