package actors

import "testing"

const (
	kib = 1 << 10
	mib = 1 << 20
)

func TestCredit(t *testing.T) {
	// Both have the default memory limit, two brokers, and every partition behind.
	few := demand{share: 32 * mib, fairPart: 768 * kib, brokers: 2, chunkFloor: 64 * kib, turnBytes: 512 * kib, behind: 4, inSession: true, sessionSize: 4}
	many := demand{share: 32 * mib, fairPart: 30 * kib, brokers: 2, chunkFloor: 64 * kib, turnBytes: 512 * kib, behind: 1000, inSession: true, sessionSize: 1000}
	shortTurns := credit{usual: 64 * kib, wide: 64 * kib, behind: 512, turns: 512, prefetch: true}
	turnsOf := func(turns, bytes int) credit {
		return credit{usual: 64 * kib, wide: bytes, behind: turns, turns: turns, prefetch: true}
	}
	for _, c := range []struct {
		name string
		base demand
		edit func(*demand)
		want credit
	}{
		{"a few that lag divide the room to catch up", few, func(*demand) {}, credit{256 * kib, 512 * kib, 4, 512, true}},
		{"and still do at a light load", few, func(d *demand) { d.delivered = 4 * mib }, credit{256 * kib, 512 * kib, 4, 512, true}},
		{"but not above it", few, func(d *demand) { d.delivered = 4*mib + 1 }, credit{256 * kib, 256 * kib, 4, 512, true}},
		{"no wide chunk is above the maximum", few, func(d *demand) { d.behind = 1 }, credit{256 * kib, mib, 1, 512, true}},
		{"none is wide if none lags", few, func(d *demand) { d.behind = 0 }, credit{256 * kib, 256 * kib, 0, 512, true}},
		{"fair chunks are prefetched at any load", few, func(d *demand) { d.delivered = 31 * mib }, credit{256 * kib, 256 * kib, 4, 512, true}},
		{"no fair chunk is above the maximum", few, func(d *demand) { d.fairPart = 16 * mib }, credit{mib, mib, 4, 512, true}},
		{"a small budget has room for four chunks", few, func(d *demand) { d.share, d.fairPart, d.chunkFloor = mib, mib/2, mib }, credit{256 * kib, 256 * kib, 4, 512, true}},

		{"many that lag take long turns", many, func(*demand) {}, turnsOf(8, 512*kib)},
		{"more turns fit when each uses less", many, func(d *demand) { d.turnBytes = 128 * kib }, turnsOf(32, 128*kib)},
		{"turns are short if none would use more", many, func(d *demand) { d.turnBytes = 64 * kib }, shortTurns},
		{"turns are short after a response with none", many, func(d *demand) { d.turnBytes = 0 }, shortTurns},
		{"long turns stay under the prefetch ceiling", many, func(d *demand) { d.delivered = 12 * mib }, turnsOf(4, 512*kib)},
		{"turns are short when handlers hold more", many, func(d *demand) { d.delivered = 12*mib + 1 }, shortTurns},
		{"what was just delivered does not shorten turns", many, func(d *demand) { d.delivered, d.justDelivered = 14*mib, 14*mib }, turnsOf(8, 512*kib)},
		{"a large session takes long turns", many, func(d *demand) { d.sessionSize = 2000 }, turnsOf(8, 512*kib)},
		{"a larger one does not", many, func(d *demand) { d.sessionSize = 2001 }, shortTurns},
		{"one turn is let in when a whole one does not fit", many, func(d *demand) { d.brokers = 32 }, turnsOf(1, 256*kib)},
		{"turns are short if a broker's room is one usual chunk", many, func(d *demand) { d.brokers = 128 }, shortTurns},
		{"a request outside the session takes no turns", many, func(d *demand) { d.inSession = false }, credit{64 * kib, 64 * kib, 1000, 512, true}},
		{"unfair chunks are prefetched up to the ceiling", many, func(d *demand) { d.delivered = 16 * mib }, shortTurns},
		{"and not above it", many, func(d *demand) { d.delivered = 16*mib + 1 }, credit{64 * kib, 64 * kib, 512, 512, false}},
	} {
		d := c.base
		c.edit(&d)
		if got := creditFor(d); got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.name, got, c.want)
		}
	}
}

func TestTurnsDoubleUpToTheirLimit(t *testing.T) {
	for _, c := range []struct{ turns, bytes, want int }{{4, 256 * kib, 128 * kib}, {2, 2 * mib, 512 * kib}, {0, 0, 0}} {
		if got := nextTurnBytes(c.turns, c.bytes); got != c.want {
			t.Errorf("after %d turns of %d bytes in all: got %d, want %d", c.turns, c.bytes, got, c.want)
		}
	}
}

func TestAResponseHasRoomForTheWideChunksOfThoseThatLag(t *testing.T) {
	c := credit{usual: 10, wide: 100, behind: 2}
	for count, want := range map[int]int{0: 0, 1: 100, 2: 200, 5: 230} {
		if got := c.responseBytes(count); got != want {
			t.Errorf("%d partitions: got %d, want %d", count, got, want)
		}
	}
}
