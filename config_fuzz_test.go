package troupe_test

import (
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
)

func FuzzLoadConfig(f *testing.F) {
	for _, more := range []string{
		"", "---\n", "start_at: 2026-01-02T03:04:05Z\nstart_offsets: {orders: {1: 0}}\n",
		"memory_limit: 1.5GiB\ndrain_timeout: 0\napi_versions: {fetch: 11}\n",
		"assign: {orders: [0, 1], prices: all}\ntopic_pattern: 'a.*'\n",
		"restart:\n  partition: &p {max_restarts: 1, backoff: {min: 1ms}}\n  manager: {<<: *p, window: 2s}\n",
		"failure: {then: dead_letter, retry_delays: [1s, 1m]}\nproducer: {acks: none, compression: zstd}\n",
		"membership: {protocol: consumer, assignors: [range]}\nrack: &r [*r]\n",
	} {
		f.Add(minimal + more)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rig.AllocatesAtMost(t, 32<<20+4096*len(text), func() {
			// Validation would open whatever files the tls and sasl sections name.
			var cfg troupe.Config
			if lower := strings.ToLower(text); strings.Contains(lower, "tls") || strings.Contains(lower, "sasl") || strings.ContainsAny(text, "\\!\x00") {
				_ = yaml.Unmarshal([]byte(text), &cfg)
				return
			}
			if cfg, err := load(t, text); err == nil && len(cfg.Brokers) == 0 {
				t.Fatal("a config with no brokers was accepted")
			}
		})
	})
}

func TestARepeatedKeyIsRefusedOnceHoweverOftenItRepeats(t *testing.T) {
	rig.AllocatesAtMost(t, 16<<20, func() {
		_, err := load(t, minimal+strings.Repeat("rack: a\n", 2000))
		_ = rig.ErrorAs[error](t, err, "line 5: this key is already defined at line 4")
	})
}

func TestAliasesCannotBlowAConfigUp(t *testing.T) {
	var text strings.Builder
	text.WriteString(minimal + "a0: &a0 [x, x]\n")
	for i := range 40 {
		fmt.Fprintf(&text, "a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	rig.AllocatesAtMost(t, 32<<20, func() {
		_, err := load(t, text.String())
		_ = rig.ErrorAs[error](t, err, "aliasing")
	})
}

func TestAWideMappingKeepsEveryKeyAndOverridesWhatItMerges(t *testing.T) {
	var text strings.Builder
	text.WriteString(minimal + "start_offsets:\n  base: &base {999: 1, 1000: 1}\n  orders:\n    <<: *base\n")
	want := map[int32]int64{1000: 1}
	for partition := range int32(1000) {
		want[partition] = 7
		fmt.Fprintf(&text, "    %d: 7\n", partition)
	}
	rig.Equal(t, "the offsets", mustLoad(t, text.String()).StartOffsets["orders"], want)
}

func BenchmarkLoadConfigWithManyStartOffsets(b *testing.B) {
	var text strings.Builder
	text.WriteString(minimal + "start_offsets:\n  orders:\n")
	for partition := range 100_000 {
		fmt.Fprintf(&text, "    %d: 7\n", partition)
	}
	for b.Loop() {
		_, err := load(b, text.String())
		rig.Is(b, err, nil)
	}
}
