package schema_test

import (
	"math"
	"testing"
	"time"

	"github.com/troupe-go/troupe/internal/schema"
)

// reads checks that each text gives its value, and that the others are refused.
func reads[T comparable](t *testing.T, parse func(string) (T, error), valid map[string]T, invalid ...string) {
	t.Helper()
	for text, want := range valid {
		if got, err := parse(text); err != nil || got != want {
			t.Errorf("%q gives %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range invalid {
		if got, err := parse(text); err == nil {
			t.Errorf("%q gives %v", text, got)
		}
	}
}

func TestWholeNumbers(t *testing.T) {
	reads(t, func(text string) (int64, error) { return schema.ParseInt(text, 64) }, map[string]int64{
		"1.048576e+06": 1 << 20, "1E3": 1000, "4.0": 4, "4.000000": 4, "\t+1_000\n": 1000, "010": 10, "-3": -3, "9223372036854775807": math.MaxInt64,
	}, "", "1.5", "1e-1", "1.000", "1,000", "1 000", "0x10", "1/1", "4 ms", "9223372036854775808", "1e99", "1e999999999", "nan")
	reads(t, func(text string) (int64, error) { return schema.ParseInt(text, 16) }, map[string]int64{"32767": 32767}, "32768")
}

func TestSizes(t *testing.T) {
	reads(t, schema.ParseSize, map[string]int64{
		"6.7108864e+07": 64 << 20, "64 mib": 64 << 20, "64Mi": 64 << 20, "1.5GB": 15e8, "1_000_000": 1e6, "2 bytes": 2, "0.1KiB": 102,
	}, "", "64M", "1.5", "1.000", "1,5GB", "-1", "-1KB", "1MB 1KB", "1e30GB")
}

func TestDurations(t *testing.T) {
	reads(t, schema.ParseDuration, map[string]time.Duration{
		"0": 0, "0.0": 0, "1h30m0s": 90 * time.Minute, "1 h 30 min": 90 * time.Minute, "30 Seconds": 30 * time.Second, "1.5s": 1500 * time.Millisecond,
		"7d": 168 * time.Hour, "1e+06ms": 1000 * time.Second, "PT0.5S": 500 * time.Millisecond, "P1DT1M": 1441 * time.Minute, "-1m30s": -90 * time.Second,
	}, "", "30", "30000.0", "1m30", "1m-30s", "P1M", "P", "1 month", "s", "1,5s", "1e20h")
}

func TestTimes(t *testing.T) {
	at := time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC).UnixMilli()
	reads(t, func(text string) (int64, error) {
		parsed, err := schema.ParseTime(text)
		return parsed.UnixMilli(), err
	}, map[string]int64{
		"2026-03-04T05:06:07Z": at, "2026-03-04 05:06:07Z": at, "2026-03-04t05:06:07z": at, "2026-03-04 5:06:07 UTC": at, "2026-03-04 05:06Z": at - 7000,
		"2026-03-04 06:06:07+01": at, "2026-03-04T10:36:07+0530": at, "2026-03-04 00:06:07 -05:00": at, "2026-03-04 06:06:07.25 +0100 CET": at + 250,
	}, "", "2026-03-04", "2026-03-04 05:06:07", "2026-03-04 05:06:07 CET", "04/03/2026 05:06:07Z", "2026-02-30 05:06:07Z", "1772600767")
}
