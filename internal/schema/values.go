package schema

import (
	"cmp"
	"errors"
	"math/big"
	"regexp"
	"strings"
	"time"
)

// number is a decimal as people and template tools write it. Helm, for one, renders 1048576 as 1.048576e+06.
const number = `[+-]?(?:[0-9][0-9_]{0,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40})(?:e[+-]?[0-9]{1,2})?`

var (
	quantity = regexp.MustCompile(`^(` + number + `)\s*([a-zµμ]*)\s*`)
	// grouped is a thousand times larger in some countries than in others.
	grouped = regexp.MustCompile(`^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$`)

	errGrouped = errors.New("write the number with no dot or comma, which may mark either thousands or a fraction")
)

// cutQuantity reads a number and its unit from the front of lower-case text, and multiplies them.
func cutQuantity(text string, units map[string]int64) (value *big.Rat, rest string, ok bool) {
	parts := quantity.FindStringSubmatch(text)
	if parts == nil || units[parts[2]] == 0 {
		return nil, "", false
	}
	value, ok = new(big.Rat).SetString(strings.ReplaceAll(parts[1], "_", ""))
	if !ok {
		return nil, "", false
	}
	return value.Mul(value, big.NewRat(units[parts[2]], 1)), text[len(parts[0]):], true
}

// truncate drops a fraction, and reports whether the rest fits a signed integer of so many bits.
func truncate(value *big.Rat, bits int) (int64, bool) {
	whole := new(big.Int).Quo(value.Num(), value.Denom())
	return whole.Int64(), whole.BitLen() < bits
}

func normal(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

// ParseInt reads a whole number that fits so many bits.
func ParseInt(text string, bits int) (int64, error) {
	text = normal(text)
	if grouped.MatchString(text) {
		return 0, errGrouped
	}
	value, rest, ok := cutQuantity(text, map[string]int64{"": 1})
	if !ok || rest != "" || !value.IsInt() {
		return 0, errors.New("write a whole number")
	}
	n, fits := truncate(value, bits)
	if !fits {
		return 0, errors.New("the number is too large")
	}
	return n, nil
}

var sizeUnits = map[string]int64{
	"b": 1, "byte": 1, "bytes": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9,
	"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30,
}

// ParseSize reads a number of bytes, which may have a unit.
func ParseSize(text string) (int64, error) {
	n, err := ParseInt(text, 64)
	if value, rest, ok := cutQuantity(normal(text), sizeUnits); ok && rest == "" {
		if bytes, fits := truncate(value, 64); fits {
			n, err = bytes, nil
		}
	}
	if err != nil && !errors.Is(err, errGrouped) || n < 0 {
		return 0, errors.New("write a size such as 512KiB, 64MiB or 1GB")
	}
	return n, err
}

var durationUnits = func() map[string]int64 {
	units := map[string]int64{}
	for unit, names := range map[time.Duration]string{
		time.Nanosecond:  "ns",
		time.Microsecond: "us µs μs",
		time.Millisecond: "ms msec millis millisecond milliseconds",
		time.Second:      "s sec secs second seconds",
		time.Minute:      "m min mins minute minutes",
		time.Hour:        "h hr hrs hour hours",
		24 * time.Hour:   "d day days",
	} {
		for name := range strings.FieldsSeq(names) {
			units[name] = int64(unit)
		}
	}
	return units
}()

// isoDuration is ISO 8601's form, as Java prints it, without the units whose length varies.
var isoDuration = regexp.MustCompile(`^p([0-9]+d)?(?:t([0-9.hms]+))?$`)

// ParseDuration reads numbers that each have a unit: 1h30m, 30 seconds, 7d or PT30S. Only zero needs none.
func ParseDuration(text string) (time.Duration, error) {
	if n, err := ParseInt(text, 64); err == nil && n == 0 {
		return 0, nil
	}
	malformed := errors.New("write a duration with its unit, such as 500ms, 30s or 5m")
	rest, negative := strings.CutPrefix(isoDuration.ReplaceAllString(normal(text), "$1$2"), "-")
	sum := new(big.Rat)
	for first := true; first || rest != ""; first = false {
		value, after, ok := cutQuantity(rest, durationUnits)
		if !ok || value.Sign() < 0 {
			return 0, malformed
		}
		sum, rest = sum.Add(sum, value), after
	}
	if negative {
		sum.Neg(sum)
	}
	nanos, fits := truncate(sum, 64)
	if !fits {
		return 0, malformed
	}
	return time.Duration(nanos), nil
}

// timeText has a date, a time of day, its seconds, a zone of UTC, and an offset's hours and minutes.
// Go prints the zone's name after its offset.
var timeText = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:(?:t|\s+)(\d\d?:\d\d)(:\d\d(?:[.,]\d+)?)?)?\s*(?:(z|utc|gmt)|([+-]\d\d):?(\d\d)?(?: [a-z]+| [+-]\d+)?)?$`)

// ErrNoZone is the error of a time that could be any of several.
var ErrNoZone = errors.New("it needs a time of day and a zone, as in 2026-01-02 15:04:05Z or 2026-01-02 15:04:05+01:00")

// ParseTime reads RFC 3339, and the forms near it that databases, languages and the date command print.
func ParseTime(text string) (time.Time, error) {
	parts := timeText.FindStringSubmatch(normal(text))
	if parts == nil {
		return time.Time{}, errors.New("write a time such as 2026-01-02T15:04:05Z")
	}
	date, clock, seconds, utc, hours, minutes := parts[1], parts[2], parts[3], parts[4], parts[5], parts[6]
	if clock == "" || utc+hours == "" {
		return time.Time{}, ErrNoZone
	}
	return time.Parse(time.RFC3339, date+"T"+clock+cmp.Or(seconds, ":00")+cmp.Or(hours, "+00")+":"+cmp.Or(minutes, "00"))
}
