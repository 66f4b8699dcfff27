package plainjson

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	gojson "github.com/goccy/go-json"
)

var (
	typeCount = flag.Uint64("types", 1500, "how many random types to compare")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first type")
)

// decodeBoth compares values and errors after the input has been overwritten, and go-json has used its buffer again.
func decodeBoth(t reflect.Type, doc []byte) (valid bool, difference error) {
	want, got := reflect.New(t), reflect.New(t)
	wantErr := json.Unmarshal(doc, want.Interface())
	record := bytes.Clone(doc)
	gotErr := routeOf(t).unmarshal(record, got.Interface())
	clear(record)
	_ = gojson.Unmarshal(record, new(int))
	if fmt.Sprint(gotErr) != fmt.Sprint(wantErr) || !reflect.DeepEqual(got.Interface(), want.Interface()) {
		return false, fmt.Errorf("%.2000q into %v\ngives %+v, %w\nwant  %+v, %w", doc, t, got.Elem(), gotErr, want.Elem(), wantErr)
	}
	return wantErr == nil, encodeBoth(got) // this also tells -0 from 0
}

func encodeBoth(pointer reflect.Value) error {
	t := pointer.Type().Elem()
	want, wantErr := json.Marshal(pointer.Interface())
	got, gotErr := routeOf(t).marshal(pointer.Interface())
	if fmt.Sprint(gotErr) != fmt.Sprint(wantErr) || !bytes.Equal(got, want) {
		return fmt.Errorf("a %v\ngives %.2000q, %w\nwant  %.2000q, %w", t, got, gotErr, want, wantErr)
	}
	return nil
}

func typeOfSeed(seed uint64) (reflect.Type, generator) {
	g := generator{rand.New(rand.NewPCG(seed, 0))}
	return g.goType(1 + int(seed%3)), g
}

func TestRandomTypesGiveTheResultsOfEncodingJSON(t *testing.T) {
	const each = 20
	var validAndFast uint64
	for seed := *firstSeed; seed < *firstSeed+*typeCount; seed++ {
		goType, g := typeOfSeed(seed)
		for range each {
			doc := g.document(goType)
			valid, err := decodeBoth(goType, doc)
			if valid && routeOf(goType).decodes && !routeOf(goType).mayResetField(doc) {
				validAndFast++
			}
			if value := reflect.New(goType); err == nil {
				g.fill(value.Elem(), 5)
				err = encodeBoth(value)
			}
			if err != nil {
				t.Fatalf("-seed %d: %v", seed, err)
			}
		}
	}
	if all := *typeCount * each; all > 1000 && validAndFast < all/4 {
		t.Errorf("only %d of %d documents were valid, and decoded by go-json", validAndFast, all)
	}
}

// event has what the records of services have.
type event struct {
	Base
	At      time.Time
	Expires *time.Time `json:"expires,omitzero"`
	Serial  int64      `json:"serial"`
	Level   level
	Trace   digest
	From    netip.Addr
	Amount  json.Number
	Lines   []struct{ Price float64 }
	Labels  map[string]string
	ByTrace map[digest]int
	Body    json.RawMessage
	Own     keptJSON
	Photo   []byte
	Parent  *event
}

func TestOrdinaryTypesTakeTheFastLibrary(t *testing.T) {
	if r := routeOf(reflect.TypeFor[event]()); !r.decodes || !r.encodes {
		t.Errorf("an event has the route %+v", r)
	}
	if r := routeOf(reflect.TypeFor[map[string]any]()); !r.decodes {
		t.Errorf("an untyped object has the route %+v", r)
	}
}

func TestKnownDifferencesDoNotShow(t *testing.T) {
	type quotedFloat struct {
		F float64 `json:",string"`
	}
	for goType, doc := range map[reflect.Type]string{
		reflect.TypeFor[float32]():                 `7.038531e-26`,
		reflect.TypeFor[struct{ B []byte }]():      `{"B":"QUJD","B":null}`,
		reflect.TypeFor[struct{ L list }]():        `{"L":"a b","L":null}`,
		reflect.TypeFor[tree]():                    `{"k":[{"A":1}],"K":[ ],"\u212a":[{}]}`,
		reflect.TypeFor[keptText]():                `"kept"`,
		reflect.TypeFor[[]withContext]():           `[{"N":7}]`,
		reflect.TypeFor[[]struct{ time.Time }]():   `["2024-02-29T09:30:00Z"]`,
		reflect.TypeFor[map[float64]int]():         `{"1":1}`,
		reflect.TypeFor[map[both]int]():            `{"a":1}`,
		reflect.TypeFor[quotedFloat]():             `{"F":".5"}`,
		reflect.TypeFor[map[string][1]byPointer](): `{"a":[{"N":7}]}`,
	} {
		if _, err := decodeBoth(goType, []byte(doc)); err != nil {
			t.Error(err)
		}
	}
	if err := encodeBoth(reflect.ValueOf(&struct{ A, B **set }{A: new(*set)})); err != nil {
		t.Error(err)
	}
}

func TestOnlyDuplicateKeysMakeNullAndEmptyArraysSlow(t *testing.T) {
	for doc, want := range map[string]bool{
		`{"a":null,"b":{"a":[],"c":1},"c":[{"a":1},{"a":2}],"":"\"a\":}"}`: false,
		`{"a":1,"a":[2]}`:           false,
		`{"a":1,"b":{},"A":null}`:   true,
		`[{"a":1,"\u0061":[]}]`:     true,
		"{\"k\":1,\"\u212a\":[\n]}": true,
	} {
		if got := routeOf(reflect.TypeFor[event]()).mayResetField([]byte(doc)); got != want {
			t.Errorf("%s: %v, want %v", doc, got, want)
		}
	}
}

// encoding/json refuses more than 10,000 levels, also in a value that it passes over.
func TestDeepNestingEndsWhereItDoesInEncodingJSON(t *testing.T) {
	for _, depth := range []int{9_999, 10_000, 10_001} {
		arrays := strings.Repeat("[", depth) + strings.Repeat("]", depth)
		for goType, doc := range map[reflect.Type]string{
			reflect.TypeFor[any]():      arrays,
			reflect.TypeFor[nest]():     arrays,
			reflect.TypeFor[[0]int]():   arrays,
			reflect.TypeFor[Base]():     `{"unknown":` + arrays + `}`,
			reflect.TypeFor[event]():    `{"Body":` + arrays + `}`,
			reflect.TypeFor[keptJSON](): arrays,
			reflect.TypeFor[tree]():     strings.Repeat(`{"next":`, depth) + "null" + strings.Repeat("}", depth),
		} {
			if _, err := decodeBoth(goType, []byte(doc)); err != nil {
				t.Errorf("%d levels: %.500v", depth, err)
			}
		}
	}
}

func TestAValueThatHoldsItselfIsAnError(t *testing.T) {
	byPointer, bySlice, byMap := &tree{}, &tree{Children: make([]tree, 1)}, &tree{Named: map[string]tree{}}
	byPointer.Next, bySlice.Children[0], byMap.Named["a"] = byPointer, *bySlice, *byMap
	for i, cycle := range []*tree{byPointer, bySlice, byMap} {
		if _, err := For[*tree]().Marshal(cycle); err == nil {
			t.Errorf("cycle %d was encoded", i)
		}
	}
}

// Partitions meet a type for the first time together, and go-json then compiles it.
func TestGoroutinesMayShareNewTypes(t *testing.T) {
	var partitions sync.WaitGroup
	for range 4 {
		partitions.Go(func() {
			for seed := range uint64(100) {
				goType, g := typeOfSeed(1<<40 + seed)
				if _, err := decodeBoth(goType, g.document(goType)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	partitions.Wait()
}

func FuzzResultsAreThoseOfEncodingJSON(f *testing.F) {
	for seed := range uint16(60) {
		goType, g := typeOfSeed(uint64(seed))
		f.Add(seed, g.document(goType))
		f.Add(seed, g.document(reflect.TypeFor[event]()))
	}
	f.Fuzz(func(t *testing.T, seed uint16, doc []byte) {
		random, _ := typeOfSeed(uint64(seed))
		for _, goType := range []reflect.Type{random, reflect.TypeFor[event](), reflect.TypeFor[any]()} {
			if _, err := decodeBoth(goType, doc); err != nil {
				t.Fatal(err)
			}
		}
	})
}
