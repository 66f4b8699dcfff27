// Package storetest checks that your own [store.Store] keeps the promises of its interface. Call [Run] from a test:
//
//	func TestStore(t *testing.T) {
//		storetest.Run(t, func(*testing.T) store.Store { return store.Memory(store.DefaultMemoryLimit) })
//	}
package storetest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/troupe-go/troupe/keyed/store"
)

// Run tests the empty stores that newStore returns. Each is given up to 8 MB, and must keep a partition that was closed.
// Run it with the race detector too, and with caches smaller than that.
func Run(t *testing.T, newStore func(*testing.T) store.Store) {
	for name, test := range map[string]func(*testing.T, store.Store){
		"AgreesWithAMap":               agreesWithAMap,
		"KeepsPartitionsApart":         keepsPartitionsApart,
		"StaysClearedWhenReopened":     staysCleared,
		"LetsAScanWaitReadAndStop":     letsAScanWait,
		"FailsAScanThatClearCutsShort": neverEndsAScanShort,
		"GivesReadersNothingEarlier":   givesReadersNothingEarlier,
	} {
		t.Run(name, func(t *testing.T) { test(t, newStore(t)) })
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Model is what a partition should hold. Its zero value is an empty one.
type Model struct {
	Mark []byte
	keys map[string]store.Change
}

// Apply is that of a partition.
func (m *Model) Apply(changes []store.Change, mark []byte) {
	if m.Mark = mark; m.keys == nil {
		m.keys = map[string]store.Change{}
	}
	for _, c := range changes {
		if m.keys[c.Key] = c; c.Value == nil {
			delete(m.keys, c.Key)
		}
	}
}

// Check reads all of a partition. It returns the partition's first error, and fails the test at any wrong answer.
func (m *Model) Check(t testing.TB, p store.Partition) error {
	t.Helper()
	if !bytes.Equal(p.Mark(), m.Mark) || m.Mark == nil && p.Mark() != nil {
		t.Fatalf("the mark is %q, want %q", p.Mark(), m.Mark)
	}
	timers := maps.Clone(m.keys)
	maps.DeleteFunc(timers, func(_ string, c store.Change) bool { return c.Due == 0 })
	err := p.Timers(func(key string, due int64) {
		if due == 0 || timers[key].Due != due {
			t.Fatalf("Timers gave %d for %q, want %d, once", due, key, m.keys[key].Due)
		}
		delete(timers, key)
	})
	if err != nil {
		return err
	}
	for key := range m.keys {
		if err := m.checkKey(t, p, key); err != nil {
			return err
		}
	}
	values := maps.Clone(m.keys)
	err = p.Scan(func(key string, value []byte) bool {
		if value == nil || !bytes.Equal(values[key].Value, value) {
			t.Fatalf("Scan gave %.40q for %q, want %.40q, once", value, key, m.keys[key].Value)
		}
		delete(values, key)
		return true
	})
	if err == nil && len(values)+len(timers) > 0 {
		t.Fatalf("Scan missed %d keys, and Timers %d", len(values), len(timers))
	}
	return err
}

func (m *Model) checkKey(t testing.TB, p store.Partition, key string) error {
	t.Helper()
	got, err := p.Get([]byte(key))
	if want := m.keys[key].Value; err == nil && (!bytes.Equal(got, want) || want == nil && got != nil) {
		t.Fatalf("Get gave %.40q for %q, want %.40q", got, key, want)
	}
	return err
}

// Changes returns changes to keys drawn from so many: removals, and values of many sizes, with and without timers.
func Changes(random *rand.Rand, count, keys int) []store.Change {
	changes := make([]store.Change, count)
	for i := range changes {
		c := &changes[i]
		if c.Key = keyAt(random.IntN(keys)); random.IntN(5) == 0 {
			continue
		}
		size := 1 + random.IntN(1<<random.IntN(13))
		c.Value = bytes.Repeat(binary.LittleEndian.AppendUint64(nil, random.Uint64()), size/8+1)[:size]
		if random.IntN(3) == 0 {
			c.Due = random.Int64N(1<<50) - 1<<40
		}
	}
	return changes
}

// keyAt has keys that start with one another, and the lowest and highest bytes.
func keyAt(n int) string {
	if n < 8 {
		return string(bytes.Repeat([]byte{byte(n % 2 * 0xff)}, 1+n/2))
	}
	return fmt.Sprint(n/2) + "\x00"[:n%2]
}

func open(t *testing.T, s store.Store, topic string, number int32) store.Partition {
	t.Helper()
	p, err := s.Open(topic, number)
	must(t, err)
	return p
}

func agreesWithAMap(t *testing.T, s store.Store) {
	const seed, keys = 1, 3000
	random := rand.New(rand.NewPCG(seed, 0))
	var models [2]Model
	partitions := []store.Partition{open(t, s, "state", 0), open(t, s, "state", 1)}
	for step := range 150 {
		n := random.IntN(len(partitions))
		p, model := partitions[n], &models[n]
		switch choice := random.IntN(50); {
		case choice == 0:
			must(t, p.Clear())
			*model = Model{}
		case choice < 4:
			must(t, p.Close())
			partitions[n] = open(t, s, "state", int32(n))
		case choice < 8:
			must(t, model.Check(t, p))
		default:
			changes, mark := Changes(random, random.IntN(1<<random.IntN(13)), keys), fmt.Append(nil, step)
			must(t, p.Apply(changes, mark))
			model.Apply(changes, mark)
		}
		for range 100 {
			must(t, model.checkKey(t, partitions[n], keyAt(random.IntN(keys))))
		}
	}
	for n, p := range partitions {
		must(t, models[n].Check(t, p))
		must(t, p.Close())
	}
}

func keepsPartitionsApart(t *testing.T, s store.Store) {
	long := string(bytes.Repeat([]byte("t"), 248))
	ids := []struct {
		topic  string
		number int32
	}{{"a", 1}, {"a", 11}, {"A", 1}, {"a1", 1}, {"a-1", 1}, {long + "x", 1}, {long + "y", 1}}
	models := make([]Model, len(ids))
	for round := range 2 {
		for i, id := range ids {
			p := open(t, s, id.topic, id.number)
			must(t, models[i].Check(t, p))
			changes, mark := Changes(rand.New(rand.NewPCG(uint64(i), 0)), 10*(1-round), 10), fmt.Append(nil, i, round)
			must(t, p.Apply(changes, mark))
			models[i].Apply(changes, mark)
			must(t, p.Close())
		}
	}
}

const filled = 2000

// version returns a value of 1 KB for every key, which says which Apply it is from.
func version(n uint64) (changes []store.Change, mark []byte) {
	mark = binary.BigEndian.AppendUint64(nil, n)
	value := bytes.Repeat(mark, 125)
	for i := range filled {
		changes = append(changes, store.Change{Key: keyAt(i), Value: value, Due: 1})
	}
	return changes, mark
}

func fill(t *testing.T, s store.Store) store.Partition {
	p := open(t, s, "state", 0)
	must(t, p.Apply(version(0)))
	return p
}

func staysCleared(t *testing.T, s store.Store) {
	must(t, fill(t, s).Close())
	for round := range 2 {
		p := open(t, s, "state", 0)
		if round == 0 {
			must(t, p.Clear())
		}
		must(t, new(Model).Check(t, p))
		must(t, new(Model).checkKey(t, p, keyAt(0)))
		must(t, p.Close())
	}
}

func letsAScanWait(t *testing.T, s store.Store) {
	p, yielded := fill(t, s), 0
	must(t, p.Scan(func(key string, _ []byte) bool {
		yielded++
		must(t, p.Apply(version(1))) // as another goroutine would while this one waits
		value, err := p.Get([]byte(key))
		if must(t, err); binary.BigEndian.Uint64(value) != 1 {
			t.Error("Get in a scan gave an earlier value")
		}
		return false
	}))
	if must(t, p.Close()); yielded != 1 {
		t.Errorf("a scan that was stopped at once yielded %d keys", yielded)
	}
}

func neverEndsAScanShort(t *testing.T, s store.Store) {
	p, yielded := fill(t, s), 0
	err := p.Scan(func(string, []byte) bool {
		if yielded++; yielded == 1 {
			must(t, p.Clear())
		}
		return true
	})
	if must(t, p.Close()); err == nil && yielded != filled {
		t.Errorf("a scan during a Clear gave %d keys of %d, and no error", yielded, filled)
	}
}

func givesReadersNothingEarlier(t *testing.T, s store.Store) {
	p := fill(t, s)
	var applied atomic.Uint64
	var done atomic.Bool
	var readers sync.WaitGroup
	isCurrent := func(value []byte, since uint64) bool {
		return len(value) == 1000 && binary.BigEndian.Uint64(value) >= since && bytes.Equal(value[8:], value[:992])
	}
	readers.Go(func() {
		for i := 0; !done.Load(); i++ {
			since := applied.Load()
			if value, err := p.Get([]byte(keyAt(i % filled))); err != nil || !isCurrent(value, since) {
				t.Errorf("Get gave %.16x and %v after Apply %d", value, err, since)
				return
			}
		}
	})
	readers.Go(func() {
		for !done.Load() {
			since, seen := applied.Load(), map[string]bool{}
			err := p.Scan(func(key string, value []byte) bool {
				ok := !seen[key] && isCurrent(value, since)
				seen[key] = ok
				return ok
			})
			if maps.DeleteFunc(seen, func(_ string, ok bool) bool { return !ok }); err != nil || len(seen) != filled {
				t.Errorf("Scan gave %d current keys of %d, and %v", len(seen), filled, err)
				return
			}
		}
	})
	var err error
	for n := uint64(1); n <= 15 && err == nil; n++ {
		if err = p.Apply(version(n)); err == nil {
			applied.Store(n)
		}
	}
	done.Store(true)
	readers.Wait()
	must(t, err)
	must(t, p.Close())
}
