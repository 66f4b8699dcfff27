package state

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/troupe-go/troupe/internal/producer"
)

// Placements is a set of the usual partitioners, a bit for each. Producers differ in which they use, and a key whose
// records reached two partitions would have two states. So a table rules out those that its keys contradict, and
// refuses a new key that none of the rest explains.
type Placements uint32

var partitioners = [...]struct {
	name  string
	place func(key []byte, partitions int32) int32
}{{"murmur2", producer.Murmur2}, {"CRC-32", producer.CRC32}, {"FNV-1a", producer.FNV1a}}

// AnyPlacement rules none out.
const AnyPlacement Placements = 1<<len(partitioners) - 1

// placing returns those of the set that put a key in a partition.
func (p Placements) placing(key []byte, partition, partitions int32) (agreeing Placements) {
	for i := range partitioners {
		if p&(1<<i) != 0 && partitioners[i].place(key, partitions) == partition {
			agreeing |= 1 << i
		}
	}
	return agreeing
}

// narrowed returns what two sets have in common, or if that is nothing, the first.
func (p Placements) narrowed(by Placements) Placements {
	if p&by == 0 {
		return p
	}
	return p & by
}

func (p Placements) String() string {
	var names []string
	for i := range partitioners {
		if p&(1<<i) != 0 {
			names = append(names, partitioners[i].name)
		}
	}
	return strings.Join(names, " or ")
}

// candidates is the placements that are not ruled out. It is never empty, and any goroutine may use it.
type candidates struct{ ruledOut atomic.Uint32 }

func (c *candidates) load() Placements { return AnyPlacement &^ Placements(c.ruledOut.Load()) }

// narrow rules out all but some, and reports false if that would leave none.
func (c *candidates) narrow(to Placements) bool {
	for {
		was := c.ruledOut.Load()
		left := AnyPlacement &^ Placements(was) & to
		if is := uint32(AnyPlacement &^ left); left == 0 || is == was || c.ruledOut.CompareAndSwap(was, is) {
			return left != 0
		}
	}
}

var errNoKey = errors.New("the record has no key, so no keyed actor is its own; give it one, or pass it over in a middleware")

// checkPlace fails unless a key that has no state yet belongs in the table's partition.
func (t *Table) checkPlace(key []byte) error {
	ts := t.tables
	if len(key) == 0 {
		return errNoKey
	}
	if place := ts.cfg.Actor.Place; place != nil {
		if right := place(ts.cfg.Topics[0], key, t.topic.partitions); right != t.Partition {
			return fmt.Errorf("the record's key belongs in partition %d by the actor's partitioner, and would have a second state here; mend its producer", right)
		}
		return nil
	}
	possible := t.placements.load().narrowed(ts.placements.load())
	agreeing := possible.placing(key, t.Partition, t.topic.partitions)
	if !t.placements.narrow(agreeing) {
		return fmt.Errorf("the record's key does not belong in this partition of %d by %v, and could have a second state here; "+
			"have all producers use one partitioner, and if it is another, give it to keyed.WithPartitioner", t.topic.partitions, possible)
	}
	ts.placements.narrow(agreeing)
	return nil
}

// Explains reports whether one of the set puts a key in a partition.
func (p Placements) Explains(key []byte, partition, partitions int32) bool {
	return p.placing(key, partition, partitions) != 0
}

// placesOf lists the partitions that a key may be in, the likeliest first.
func (ts *Tables) placesOf(key []byte, partitions int32) (places []int32) {
	if place := ts.cfg.Actor.Place; place != nil {
		return []int32{place(ts.cfg.Topics[0], key, partitions)}
	}
	for i, possible := 0, ts.placements.load(); i < len(partitioners); i++ {
		if possible&(1<<i) != 0 {
			places = append(places, partitioners[i].place(key, partitions))
		}
	}
	return places
}
