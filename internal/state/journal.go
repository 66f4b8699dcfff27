package state

import (
	"slices"

	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/keyed/store"
)

// entry is a key that is locked, or has a value that is not yet in the store. The table's lock guards it.
type entry struct {
	key string
	// value counts while the entry is changed, or is in a batch.
	value   []byte
	changed bool
	batches int32
	// holder is nil unless the key is locked. waiters are in the order of their arrival.
	holder  *Key
	waiters []*Key
}

func (e *entry) hasValue() bool { return e.changed || e.batches > 0 }

// batch is changes on their way to the store.
type batch struct {
	changes []store.Change
	entries []*entry
	charges charges
}

func (b *batch) add(more batch) {
	if len(b.changes) == 0 {
		b.changes, b.entries = more.changes, more.entries
	} else {
		b.changes, b.entries = append(b.changes, more.changes...), append(b.entries, more.entries...)
	}
	for _, c := range more.charges {
		b.charges.of(c.quota).counted += c.counted
	}
}

const (
	// entryBytes is about what a changed key costs beside its bytes.
	entryBytes = 160
	// chargeStep is how much may gather before the quota, which has a lock, hears of it.
	chargeStep = 16 << 10
)

// charge is the bytes that one partition's calls have changed or emitted. Each input, and the timers, have a quota of
// their own, and are held back only by what that counts.
type charge struct {
	quota              *output.Quota
	counted, uncounted int
}

func (c *charge) count() {
	c.quota.Add(c.uncounted)
	c.counted, c.uncounted = c.counted+c.uncounted, 0
}

type charges []charge

func (cs *charges) of(quota *output.Quota) *charge {
	for i := range *cs {
		if (*cs)[i].quota == quota {
			return &(*cs)[i]
		}
	}
	*cs = append(*cs, charge{quota: quota})
	return &(*cs)[len(*cs)-1]
}

func (cs charges) giveBack() {
	for _, c := range cs {
		c.quota.Add(-c.counted)
	}
}

// journal has what calls have changed, until that is in the store. The table's lock guards it.
type journal struct {
	entries map[string]*entry
	to      producer.Target
	writer  recordWriter
	// onChange is called at the first change after a seal, and onCharge when a quota has grown.
	onChange, onCharge func()

	// These are since the latest seal. emitted may be nil.
	changed []*entry
	emitted *output.Output
	touched bool
	charges charges
	// sealed and outputs are since the latest commit.
	sealed  batch
	outputs []*output.Output
}

// grow notes a change that takes so many more bytes.
func (j *journal) grow(quota *output.Quota, bytes int) {
	if !j.touched {
		j.touched = true
		j.onChange()
	}
	c := j.charges.of(quota)
	c.uncounted += bytes
	if c.uncounted >= chargeStep {
		c.count()
		j.onCharge()
	}
}

func (j *journal) put(quota *output.Quota, e *entry, value []byte) {
	if e.changed {
		j.grow(quota, max(0, len(value)-len(e.value)))
	} else {
		e.changed, j.changed = true, append(j.changed, e)
		j.grow(quota, entryBytes+len(e.key)+len(value))
	}
	e.value = value
}

// emit copies an output, which may be nil.
func (j *journal) emit(quota *output.Quota, o *output.Output) {
	bytes := 0
	if o != nil {
		if j.emitted == nil {
			j.emitted = output.New()
		}
		bytes = j.emitted.Append(o)
	}
	j.grow(quota, bytes)
}

// seal returns all that is to be committed, which ends with the checkpoint.
func (j *journal) seal(checkpoint *Checkpoint) []*output.Output {
	for i := range j.charges {
		j.charges[i].count()
	}
	records := output.New()
	b := batch{changes: make([]store.Change, len(j.changed)), entries: j.changed, charges: j.charges}
	for i, e := range j.changed {
		e.changed = false
		e.batches++
		b.changes[i] = store.Change{Key: e.key, Value: e.value, Due: firstDue(e.value)}
		m := j.writer.message(e.key, e.value)
		records.Add(0, &j.to, &m)
	}
	records.Add(0, &j.to, new(checkpoint.Message()))
	if j.emitted != nil {
		j.outputs = append(j.outputs, j.emitted)
	}
	j.outputs = append(j.outputs, records)
	j.sealed.add(b)
	j.changed, j.emitted, j.touched, j.charges = make([]*entry, 0, len(j.changed)), nil, false, nil
	return slices.Clone(j.outputs)
}

// committed returns the changes that were sealed, for the store.
func (j *journal) committed() (b batch) {
	for _, o := range j.outputs {
		o.Release()
	}
	b, j.sealed, j.outputs = j.sealed, batch{}, nil
	return b
}

// stored lets go of a batch that the store has taken.
func (j *journal) stored(b batch) {
	for _, e := range b.entries {
		e.batches--
		j.tidy(e)
	}
	if len(j.entries) == 0 {
		j.entries, j.changed = map[string]*entry{}, nil // a map keeps the size of its busiest moment
	}
	b.charges.giveBack()
}

func (j *journal) tidy(e *entry) {
	if e.holder == nil && !e.hasValue() {
		delete(j.entries, e.key)
	}
}

// drop gives back what is not committed. A transaction may still be reading the outputs.
func (j *journal) drop() {
	j.charges.giveBack()
	j.sealed.charges.giveBack()
	*j = journal{}
}
