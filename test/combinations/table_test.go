// Package combinations_test holds the product to the table in docs/combinations.md.
package combinations_test

import (
	"errors"
	"flag"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/troupe-go/troupe/internal/rig"
)

var (
	alone  = flag.Bool("alone", false, "also run each pair by itself, to find which features of a failing run are at fault")
	random = flag.Int("random", 0, "also run this many random sets of features")
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// pair is two features, in the order of their names.
type pair [2]string

func pairOf(a, b string) pair { return pair{min(a, b), max(a, b)} }

// table is what the page says of each pair: yes, no or ignored. Two values of one key, or two handlers, are no pair.
type table struct {
	features []string // the handlers, and then the settings
	says     map[pair]string
}

func readTable(t *testing.T) table {
	page, err := os.ReadFile("../../docs/combinations.md")
	rig.Is(t, err, nil)
	var rows [][]string
	for line := range strings.Lines(strings.ReplaceAll(string(page), "`", "")) {
		if strings.HasPrefix(line, "| ") {
			cells := strings.Split(line, "|")
			for i := range cells {
				cells[i] = strings.TrimSpace(cells[i])
			}
			rows = append(rows, cells[1:len(cells)-1])
		}
	}
	last := len(rows[0]) - 1
	kinds, rows := rows[0][1:last], rows[1:]
	tb := table{features: slices.Clone(kinds), says: map[pair]string{}}
	for _, row := range rows {
		tb.features = append(tb.features, row[0])
		for i, kind := range kinds {
			tb.says[pairOf(row[0], kind)] = row[1+i]
		}
		refused := strings.Split(row[last], ", ")
		for _, other := range rows {
			if keyOf(row[0]) == keyOf(other[0]) {
				continue
			}
			p, says := pairOf(row[0], other[0]), "yes"
			if slices.Contains(refused, other[0]) {
				says = "no"
			}
			if earlier, ok := tb.says[p]; ok && earlier != says {
				t.Fatalf("the rows of %q disagree", p)
			}
			tb.says[p] = says
		}
	}
	rig.Equal(t, "the columns", slices.Sorted(slices.Values(kinds)), slices.Sorted(maps.Keys(handlers)))
	rig.Equal(t, "the rows", slices.Sorted(slices.Values(tb.features[len(kinds):])), slices.Sorted(maps.Keys(settings)))
	return tb
}

func keyOf(setting string) string {
	key, _, _ := strings.Cut(setting, ":")
	return key
}

func (tb table) pairs(says ...string) (pairs []pair) {
	for p, cell := range tb.says {
		if slices.Contains(says, cell) {
			pairs = append(pairs, p)
		}
	}
	slices.SortFunc(pairs, func(a, b pair) int { return slices.Compare(a[:], b[:]) })
	return pairs
}

func (tb table) fits(feature string, set []string) bool {
	return !slices.ContainsFunc(set, func(other string) bool {
		says := tb.says[pairOf(feature, other)]
		return says == "" || says == "no"
	})
}

// cover packs the pairs into a few sets of features, since a run costs the same however many features it has.
func (tb table) cover(pairs []pair) (sets [][]string) {
	for len(pairs) > 0 {
		set := []string{pairs[0][0], pairs[0][1]}
		for _, p := range pairs {
			missing := slices.DeleteFunc(p[:], func(feature string) bool { return slices.Contains(set, feature) })
			if !slices.ContainsFunc(missing, func(feature string) bool { return !tb.fits(feature, set) }) {
				set = append(set, missing...)
			}
		}
		pairs = slices.DeleteFunc(pairs, func(p pair) bool { return slices.Contains(set, p[0]) && slices.Contains(set, p[1]) })
		sets = append(sets, set)
	}
	return sets
}

func (tb table) randomSet(seed uint64) (set []string) {
	r := rand.New(rand.NewPCG(seed, 0))
	for _, i := range r.Perm(len(tb.features)) {
		if feature := tb.features[i]; (handlers[feature] != nil || r.IntN(2) == 0) && tb.fits(feature, set) {
			set = append(set, feature)
		}
	}
	return set
}

// each runs a test for each set of features, in virtual time.
func each(t *testing.T, sets [][]string, test func(*testing.T, *scene)) {
	for _, set := range sets {
		t.Run(strings.Join(set, "+"), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { test(t, newScene(t, set)) })
		})
	}
}

func asSets(pairs []pair) (sets [][]string) {
	for _, p := range pairs {
		sets = append(sets, p[:])
	}
	return sets
}

func TestEachRefusalNamesBothFeatures(t *testing.T) {
	each(t, asSets(readTable(t).pairs("no")), func(t *testing.T, s *scene) {
		err := s.refusal()
		faults := []error{err}
		if joined, ok := errors.AsType[interface {
			error
			Unwrap() []error
		}](err); ok {
			faults = joined.Unwrap()
		}
		// Other faults would be consequences of the one, and would only confuse.
		if err == nil || len(faults) != 1 {
			t.Fatalf("want one error, got: %v", err)
		}
		for _, feature := range s.features {
			if !strings.Contains(err.Error(), nameInErrors(feature)) {
				t.Errorf("the error does not name %q: %v", nameInErrors(feature), err)
			}
		}
	})
}

func TestEveryOtherPairSurvivesAFailingRecordAndARestart(t *testing.T) {
	tb := readTable(t)
	working := tb.pairs("yes", "ignored")
	rig.Equal(t, "cells that say yes, no or ignored", len(working)+len(tb.pairs("no")), len(tb.says))
	// These features change how offsets are committed, and would hide a fault of the usual way in the pairs beside them.
	commitsOtherwise := func(p pair) bool {
		return slices.ContainsFunc(p[:], func(feature string) bool {
			return slices.Contains([]string{"transactional_id", "Commit.Store", "keyed actor", "protocol: share"}, feature)
		})
	}
	sets := slices.Concat(
		tb.cover(slices.DeleteFunc(slices.Clone(working), commitsOtherwise)),
		tb.cover(slices.DeleteFunc(slices.Clone(working), func(p pair) bool { return !commitsOtherwise(p) })),
	)
	if *alone {
		sets = append(sets, asSets(working)...)
	}
	for seed := range uint64(*random) {
		sets = append(sets, tb.randomSet(seed))
	}
	each(t, sets, func(t *testing.T, s *scene) {
		s.play()
		var ignored []string
		for _, feature := range s.features {
			if tb.says[pairOf(feature, s.kind)] == "ignored" && (feature != "ordering: none" || !s.has("protocol: share")) {
				ignored = append(ignored, keyOf(feature))
			}
		}
		rig.Equal(t, "the settings reported as ignored", s.ignored(), slices.Sorted(slices.Values(ignored)))
	})
}
