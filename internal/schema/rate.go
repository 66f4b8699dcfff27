package schema

import (
	"errors"
	"math/big"
	"strings"
	"time"
)

// ParseRate reads a count for each unit of time, such as 40/s, and returns it for each second. No text, or "none", is zero.
func ParseRate(text string) (perSecond float64, err error) {
	text = normal(text)
	if text == "" || text == "none" {
		return 0, nil
	}
	count, unit, _ := strings.Cut(text, "/")
	count = strings.TrimSpace(count)
	if grouped.MatchString(count) {
		return 0, errGrouped
	}
	value, rest, ok := cutQuantity(count, map[string]int64{"": 1})
	// Not "ms": that may as well be meant as minutes.
	nanos := durationUnits[strings.TrimSpace(unit)]
	switch {
	case !ok || rest != "" || nanos < int64(time.Second):
		return 0, errors.New("write a number of records and a unit of time, such as 40/s, 600/m or 1000/h")
	case value.Sign() <= 0:
		return 0, errors.New("it must be above zero; write none for no limit, or pause the consumer to stop it")
	}
	perSecond, _ = value.Mul(value, big.NewRat(int64(time.Second), nanos)).Float64()
	return perSecond, nil
}
