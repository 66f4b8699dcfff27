package state

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"strings"
	"sync/atomic"

	"github.com/troupe-go/troupe/internal/producer"
)

// Placements is a set of the usual partitioners, a bit for each. Producers differ in which they use, and a key whose
// records reached two partitions would have two states. So a group rules out those that its keys contradict, and
// refuses a new key that none of the rest explains. Each partition's commit tells the other members what is left.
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

var errNoKey = errors.New("the record has no key, and a keyed actor needs one to find its state; give it a key, or pass it over in a middleware")

// checkPlace fails unless a key belongs in the table's partition. One that has state is known to fit the usual partitioners.
func (t *Table) checkPlace(ctx context.Context, key []byte, isNew bool) error {
	const remedy = "have all producers use one partitioner, send this record again, and release it here"
	ts := t.tables
	switch place := ts.cfg.Actor.Place; {
	case len(key) == 0:
		return errNoKey
	case place != nil && place(ts.cfg.Topics[0], key, t.topic.partitions) != t.Partition:
		return errors.New("the record's key belongs in another partition by the actor's partitioner, and would have a second state here; " + remedy)
	case !isNew:
		return nil
	case place != nil:
		t.placements.narrow(t.placements.load().placing(key, t.Partition, t.topic.partitions)) // for a later run without it
		return nil
	}
	possible := ts.placements.load()
	agreeing := possible.placing(key, t.Partition, t.topic.partitions)
	if agreeing != possible && agreeing != 0 {
		// Other members may have ruled these out. If that cannot be found out now, a later look stops the consumer.
		_, _ = ts.lookUpStamps(0).wait(ctx)
	}
	if !ts.placements.narrow(agreeing) {
		return fmt.Errorf("the record's key does not belong in this partition of %d by %v, and could have a second state here; %s. "+
			"If their partitioner is another, give it to keyed.WithPartitioner", t.topic.partitions, ts.placements.load(), remedy)
	}
	t.placements.narrow(agreeing)
	return nil
}

// learn takes the placements of one partition's keys, or zero. If they contradict those of another, it stops the consumer.
func (ts *Tables) learn(p Placements) {
	if p &= AnyPlacement; p != 0 && ts.cfg.Actor.Place == nil && !ts.placements.narrow(p) {
		ts.cfg.Fail(fmt.Errorf("the keys of actor %q were placed by %v in one partition and by %v in another, so a key may have two states; "+
			"have all producers use one partitioner, and then name it in keyed.WithPartitioner, or run %s",
			ts.cfg.Actor.Name, ts.placements.load(), p, ts.cfg.command("reset --to latest")))
	}
}

// Explains reports whether one of the set puts a key in a partition.
func (p Placements) Explains(key []byte, partition, partitions int32) bool {
	return p.placing(key, partition, partitions) != 0
}

// placeOf returns a key's partition, and reports false if the partitioners that are left disagree on that.
func (ts *Tables) placeOf(key []byte, partitions int32) (partition int32, known bool) {
	if place := ts.cfg.Actor.Place; place != nil {
		return place(ts.cfg.Topics[0], key, partitions), true
	}
	possible := ts.placements.load()
	partition = partitioners[bits.TrailingZeros32(uint32(possible))].place(key, partitions)
	return partition, possible.placing(key, partition, partitions) == possible
}
