package committer

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/troupe-go/troupe/internal/offsetmap"
	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/kafka"
)

var somePlace = Place{"cluster", kafka.TopicPartition{Topic: "orders", Partition: 2}, kafka.TopicID{0xab, 15: 1}, 0}

// logRecord is a record that differs from every other one that has had its offset.
type logRecord struct {
	leaderEpoch int32
	finished    bool
}

// owners is a log, and a group whose owners of it come and go.
type owners struct {
	t    *testing.T
	seed uint64
	dice *rand.Rand

	log         []*logRecord
	leaderEpoch int32
	// place is where the group's commit is, and metadata what it has.
	place    Place
	metadata string
	// passed counts the records that an owner has passed on a map's word.
	passed int
}

func (o *owners) produce() {
	for range 1 + o.dice.IntN(3) {
		o.leaderEpoch += o.dice.Int32N(2)
		for range o.dice.IntN(40) {
			o.log = append(o.log, &logRecord{leaderEpoch: o.leaderEpoch})
		}
	}
}

// own reads on from the commit, finishes some records, and commits. It fails if it is told to pass an unfinished one.
func (o *owners) own() {
	progress := NewProgress(kafka.At(o.place.Offset), o.place.TopicID, o.place.ParseMap(o.metadata))
	for range 1 + o.dice.IntN(2) { // the worker may restart
		counter, _ := progress.Current()
		o.work(counter)
		progress.Fence()
	}
	now, _ := progress.read()
	o.place.Offset = now.Offset
	chars := 1 << o.dice.IntN(9)
	field := o.place.mapField(now.finished, chars)
	if len(field) > mapOverhead+chars {
		o.t.Fatalf("seed %d: %q has more than %d characters of a map", o.seed, field, chars)
	}
	o.metadata = Stamp{Original: 3}.String() + field
}

func (o *owners) work(counter *Counter) {
	position, inherited := counter.Finished()
	end := int64(len(o.log))
	for from := position; from < end && o.dice.IntN(10) > 0; {
		to, leaderEpoch := from+1, o.log[from].leaderEpoch
		for to < end && o.log[to].leaderEpoch == leaderEpoch && o.dice.IntN(20) > 0 {
			to++
		}
		if !counter.Read(from, kafka.Position{Offset: to, LeaderEpoch: leaderEpoch}, offsetmap.Range{From: from, To: to}, end) {
			inherited = nil
		}
		for ; from < to; from++ {
			passes := inherited != nil && slices.ContainsFunc(inherited.Ranges, func(r offsetmap.Range) bool { return r.From <= from && from < r.To })
			switch {
			case passes && !o.log[from].finished:
				o.t.Fatalf("seed %d: offset %d is skipped, by the commit %q at %d", o.seed, from, o.metadata, o.place.Offset)
			case passes:
				o.passed++
			case o.dice.IntN(4) == 0:
				continue
			default:
				o.log[from].finished = true
				counter.Finish([]offsetmap.Range{{From: from, To: from + 1}})
			}
			if counter.Next() == from {
				counter.Set(from + 1)
			}
		}
	}
}

// disturb does to the log or the commit what a broker, a mirror or an operator may.
func (o *owners) disturb() {
	switch at := o.dice.IntN(len(o.metadata)); o.dice.IntN(10) {
	case 0, 1, 2: // a truncation, which the position outlasts
		o.log = o.log[:o.place.Offset+o.dice.Int64N(int64(len(o.log))-o.place.Offset+1)]
		o.leaderEpoch++
	case 3: // a mirror's log has other records at these offsets, in the same leader epochs
		switch o.dice.IntN(4) {
		case 0:
			o.place.ClusterID += "2"
		case 1:
			o.place.Topic += "2"
		case 2:
			o.place.Partition++
		case 3:
			o.place.TopicID[1]++
		}
		o.startOver()
	case 4: // a reset that keeps the metadata
		if to := o.dice.Int64N(int64(len(o.log)) + 1); to != o.place.Offset {
			o.place.Offset = to
			o.startOver()
		}
	case 5:
		o.metadata = WithoutMap(o.metadata)
		if _, ours := ParseStamp(o.metadata); ours {
			o.startOver()
		}
	case 6:
		o.metadata = o.metadata[:at]
	case 7:
		o.metadata = o.metadata[:at] + string(rune(' '+o.dice.IntN(95))) + o.metadata[at+1:]
	}
}

func (o *owners) startOver() {
	for _, r := range o.log {
		r.finished = false
	}
}

func TestNoMapMakesAnOwnerSkipARecordWhateverBefallsTheLogOrTheCommit(t *testing.T) {
	passed := 0
	for seed := range uint64(500) {
		o := &owners{t: t, seed: seed, dice: rand.New(rand.NewPCG(seed, 0)), place: somePlace}
		for range 20 {
			o.produce()
			o.own()
			o.disturb()
		}
		passed += o.passed
	}
	if passed < 10_000 {
		t.Fatalf("the maps spared only %d repeats", passed)
	}
}

// busyCompanion parks and finishes one more record right after each seal.
type busyCompanion struct {
	counter *Counter
	sealed  int64
}

func (c *busyCompanion) Restart(counter *Counter, _ bool) { c.counter = counter }
func (c *busyCompanion) Close()                           {}

func (c *busyCompanion) Seal(int64) []*output.Output {
	c.sealed++
	c.counter.Finish([]offsetmap.Range{{From: c.sealed, To: c.sealed + 1}})
	return nil
}

func TestAMapHasNoRecordThatWasParkedAfterTheSeal(t *testing.T) {
	progress := NewProgress(kafka.At(0), somePlace.TopicID, nil)
	progress.Attach(&busyCompanion{})
	progress.Seal()
	now, _ := progress.read()
	if want := []offsetmap.Range{{From: 1, To: 2}}; !slices.Equal(now.finished.Ranges, want) {
		t.Fatalf("got %v, want %v", now.finished.Ranges, want)
	}
}

// sampleMetadata is a commit at offset 1000 of somePlace, in version 1 of the format.
const sampleMetadata = "troupe/1 n=12 id=ab000000000000000000000000000001 home=721364b6f39d0306 done=51cafeff9a28b040:4,200,5:AHgi7P"

func TestTheStoredSampleOfAMapIsReadAndWritten(t *testing.T) {
	place := somePlace
	place.Offset = 1000
	stamp := Stamp{Original: 12, TopicID: place.TopicID}.In(place.ClusterID, place.Topic)
	want := &offsetmap.Map{
		Ranges: []offsetmap.Range{{From: 1001, To: 1010}, {From: 1012, To: 1500}},
		Epochs: []offsetmap.Epoch{{From: 1000, LeaderEpoch: 4}, {From: 1200, LeaderEpoch: 5}},
	}
	if got := stamp.String() + place.mapField(want, 100); got != sampleMetadata {
		t.Errorf("wrote %q", got)
	}
	for _, text := range []string{sampleMetadata, "+1/" + sampleMetadata, sampleMetadata + " later=x"} {
		if got := place.ParseMap(text); !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
		if got, ours := ParseStamp(text); !ours || got != stamp {
			t.Errorf("%q: got the stamp %v, want %v", text, got, stamp)
		}
	}
}

func FuzzParseMap(f *testing.F) {
	f.Add(sampleMetadata, int64(1000))
	f.Add("troupe/1 n=1 done=: done=", int64(-1))
	f.Fuzz(func(t *testing.T, metadata string, offset int64) {
		place := somePlace
		place.Offset = offset
		if _, ours := ParseStamp(metadata); ours && strings.Contains(WithoutMap(metadata), " "+mapKey) {
			t.Fatalf("%q keeps a map after a reset", metadata)
		}
		if place.ParseMap(metadata) == nil {
			return
		}
		place.Offset++
		if m := place.ParseMap(metadata); m != nil {
			t.Fatalf("%q counts at two offsets", metadata)
		}
	})
}
