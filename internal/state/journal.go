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
	// charged is the bytes that the quota counts for them.
	charged int
}

func (b *batch) add(more batch) {
	if len(b.changes) == 0 {
		b.changes, b.entries = more.changes, more.entries
	} else {
		b.changes, b.entries = append(b.changes, more.changes...), append(b.entries, more.entries...)
	}
	b.charged += more.charged
}

const (
	// entryBytes is about what a changed key costs beside its bytes.
	entryBytes = 160
	// chargeStep is how much may gather before the quota, which has a lock, hears of it.
	chargeStep = 16 << 10
)

// journal has what calls have changed, until that is in the store. The table's lock guards it.
type journal struct {
	entries map[string]*entry
	to      producer.Target
	writer  recordWriter
	quota   *output.Quota
	// onChange is called at the first change after a seal, and onCharge when the quota has grown.
	onChange, onCharge func()

	// These are since the latest seal. emitted may be nil.
	changed            []*entry
	emitted            *output.Output
	touched            bool
	charged, uncharged int
	// sealed and outputs are since the latest commit.
	sealed  batch
	outputs []*output.Output
}

// grow notes a change that takes so many more bytes.
func (j *journal) grow(bytes int) {
	if !j.touched {
		j.touched = true
		j.onChange()
	}
	j.uncharged += bytes
	if j.uncharged >= chargeStep {
		j.quota.Add(j.uncharged)
		j.charged, j.uncharged = j.charged+j.uncharged, 0
		j.onCharge()
	}
}

func (j *journal) put(e *entry, value []byte) {
	if e.changed {
		j.grow(len(value) - len(e.value))
	} else {
		e.changed, j.changed = true, append(j.changed, e)
		j.grow(entryBytes + len(e.key) + len(value))
	}
	e.value = value
}

// emit copies an output, which may be nil.
func (j *journal) emit(o *output.Output) {
	bytes := 0
	if o != nil {
		if j.emitted == nil {
			j.emitted = output.New()
		}
		bytes = j.emitted.Append(o)
	}
	j.grow(bytes)
}

// seal returns all that is to be committed, which ends with the checkpoint.
func (j *journal) seal(checkpoint *Checkpoint) []*output.Output {
	records := output.New()
	b := batch{changes: make([]store.Change, len(j.changed)), entries: j.changed, charged: j.charged}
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
	j.changed, j.emitted, j.touched, j.charged, j.uncharged = make([]*entry, 0, len(j.changed)), nil, false, 0, 0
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
	j.quota.Add(-b.charged)
}

func (j *journal) tidy(e *entry) {
	if e.holder == nil && !e.hasValue() {
		delete(j.entries, e.key)
	}
}

// drop gives back what is not committed. A transaction may still be reading the outputs.
func (j *journal) drop() {
	if j.quota != nil {
		j.quota.Add(-j.charged - j.sealed.charged)
	}
	*j = journal{quota: j.quota}
}
