package disk

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/goleak"

	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/keyed/store"
	"github.com/troupe-go/troupe/keyed/store/storetest"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv("TROUPE_TEST_OPEN"); dir != "" {
		_, err := Open(dir)
		fmt.Print(err)
		return
	}
	goleak.VerifyTestMain(m)
}

func withFS(fs vfs.FS) Option { return func(s *settings) { s.fs = fs } }

// free is a disk of 10 GB with so many bytes free, whatever the machine's has.
type free struct {
	vfs.FS
	bytes uint64
}

func (f *free) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{TotalBytes: 10e9, AvailBytes: f.bytes}, nil
}

func roomy() *free { return &free{vfs.Default, 9e9} }

func newStore(t testing.TB, dir string, options ...Option) *Store {
	t.Helper()
	s, err := Open(dir, append([]Option{withFS(roomy())}, options...)...)
	rig.Is(t, err, nil)
	t.Cleanup(func() { rig.Is(t, s.Close(), nil) })
	return s
}

func open(t testing.TB, s *Store, number int32) store.Partition {
	t.Helper()
	p, err := s.Open("state", number)
	rig.Is(t, err, nil)
	return p
}

// step returns the nth Apply of the tests' history.
func step(n int) ([]store.Change, []byte) {
	return storetest.Changes(rand.New(rand.NewPCG(uint64(n), 0)), 40, 60), []byte{byte(n)}
}

// asOf returns what a partition with this mark must hold.
func asOf(mark []byte) *storetest.Model {
	model := new(storetest.Model)
	for n := 1; mark != nil && n <= int(mark[0]); n++ {
		model.Apply(step(n))
	}
	return model
}

// write makes the first steps, each in a file of its own.
func write(t *testing.T, s *Store, number int32, steps int) {
	t.Helper()
	for n := range steps {
		p := open(t, s, number)
		rig.Is(t, p.Apply(step(n+1)), nil)
		rig.Is(t, p.Close(), nil)
	}
}

// wantSteps checks that a partition is as of so many steps.
func wantSteps(t *testing.T, s *Store, number int32, steps byte) {
	t.Helper()
	p, model := open(t, s, number), asOf(nil)
	if steps > 0 {
		model = asOf([]byte{steps})
	}
	rig.Is(t, model.Check(t, p), nil)
	rig.Is(t, p.Close(), nil)
}

func wantText(t *testing.T, err any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(err), part) {
			t.Errorf("no %q in: %v", part, err)
		}
	}
}

func TestStore(t *testing.T) {
	for _, memory := range []int{DefaultMemory, minMemory} {
		t.Run(fmt.Sprint(memory), func(t *testing.T) {
			storetest.Run(t, func(t *testing.T) store.Store {
				return newStore(t, filepath.Join(t.TempDir(), "a", "b"), Memory(memory))
			})
		})
	}
}

func TestAnIdlePartitionGivesUpItsMemoryToABusyOne(t *testing.T) {
	s := newStore(t, t.TempDir(), Memory(minMemory))
	var models [2]storetest.Model
	partitions := []store.Partition{open(t, s, 0), open(t, s, 1)}
	random := rand.New(rand.NewPCG(1, 0))
	for n := range 200 {
		busy := min(n/8, 1)
		changes := storetest.Changes(random, 150, 1e6)
		models[busy].Apply(changes, []byte{1})
		if rig.Is(t, partitions[busy].Apply(changes, []byte{1}), nil); s.cached.Load() > s.cacheLimit() {
			t.Fatalf("the caches hold %d bytes", s.cached.Load())
		}
	}
	if held := partitions[0].(*partition).cache.Bytes(); held > s.cacheLimit()/2 {
		t.Errorf("the idle partition holds %d bytes", held)
	}
	for n, p := range partitions {
		if rig.Is(t, models[n].Check(t, p), nil); s.cached.Load() > s.cacheLimit()*9/8 {
			t.Errorf("after reads, the caches hold %d bytes", s.cached.Load())
		}
	}
	rig.Is(t, partitions[0].Close(), nil)
	if rig.Is(t, partitions[1].Close(), nil); s.cached.Load() != 0 {
		t.Errorf("%d bytes are left", s.cached.Load())
	}
}

func copyOf(t *testing.T, dir string) string {
	copied := t.TempDir()
	rig.Is(t, os.CopyFS(copied, os.DirFS(dir)), nil)
	return copied
}

func TestACrashLosesOnlyTheLastMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, t.TempDir())
		p := open(t, s, 0)
		for n := 1; n <= 5; n++ {
			rig.Is(t, p.Apply(step(n)), nil)
			time.Sleep(flushInterval / 2)
		}
		wantSteps(t, newStore(t, copyOf(t, s.dir)), 0, 3)
		rig.Is(t, p.Close(), nil)
	})
}

func TestTheFirstLayoutOpensWhole(t *testing.T) {
	p := open(t, newStore(t, copyOf(t, "testdata/v1")), 0)
	var model storetest.Model
	model.Apply([]store.Change{{Key: "plain", Value: []byte("1")}, {Key: "timed", Value: []byte("2"), Due: 1798761600000}}, []byte("mark"))
	rig.Is(t, model.Check(t, p), nil)
	rig.Is(t, p.Close(), nil)
}

func TestAnotherLayoutOrAnotherPartitionsFilesAreRebuilt(t *testing.T) {
	s := newStore(t, t.TempDir())
	later := newPartition(s, "state", 0)
	later.identity = []byte("troupe/2 state 0\n")
	rig.Is(t, later.load(), nil)
	rig.Is(t, later.Apply(step(1)), nil)
	rig.Is(t, later.Close(), nil)
	wantSteps(t, s, 0, 0)

	write(t, s, 0, 1)
	rig.Is(t, os.Rename(later.dir, filepath.Join(s.dir, directoryName("state", 1))), nil)
	wantSteps(t, s, 1, 0)
}

func TestFilesOfPartitionsThatLeftGoWhenOldOrInTheWay(t *testing.T) {
	disk := roomy()
	s := newStore(t, t.TempDir(), withFS(disk))
	rig.Is(t, os.Mkdir(filepath.Join(s.dir, "theirs-1"), 0o700), nil)
	for n := range int32(3) {
		write(t, s, n, 1)
	}
	held, long := open(t, s, 0), time.Now().Add(-DefaultRetention-time.Hour)
	for _, name := range []string{"theirs-1", directoryName("state", 0), directoryName("state", 1)} {
		rig.Is(t, os.Chtimes(filepath.Join(s.dir, name), long, long), nil)
	}
	wantLeft := func(numbers ...int32) {
		t.Helper()
		write(t, s, 3, 1)
		var want []string
		for _, n := range numbers {
			want = append(want, directoryName("state", n))
		}
		got, err := disk.List(s.dir)
		if slices.Sort(got); err != nil || !slices.Equal(got, append(want, "theirs-1", "troupe.lock")) {
			t.Errorf("the directory has %q (%v), want partitions %v", got, err, numbers)
		}
	}
	wantLeft(0, 2, 3)
	disk.bytes = 5e8
	wantLeft(0, 3)
	rig.Is(t, held.Close(), nil)
}

func TestADirectoryHasOneUserAtATime(t *testing.T) {
	dir := t.TempDir()
	s := newStore(t, dir)
	other := exec.CommandContext(t.Context(), os.Args[0])
	other.Env = append(os.Environ(), "TROUPE_TEST_OPEN="+dir)
	link := filepath.Join(t.TempDir(), "link")
	rig.Is(t, os.Symlink(dir, link), nil)
	_, err := Open(link)
	wantText(t, err, link, "in use")
	output, err := other.CombinedOutput()
	rig.Is(t, err, nil)
	wantText(t, string(output), dir, "in use", "a directory of its own")

	p := open(t, s, 0)
	_, err = s.Open("state", 0)
	wantText(t, err, "open already")
	wantText(t, s.Close(), "stop its consumers")
	rig.Is(t, p.Close(), nil)
	rig.Is(t, s.Close(), nil)
	_, err = s.Open("state", 0)
	wantText(t, err, "is closed")
	newStore(t, dir)
}

func TestBadSettingsAreNamed(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	rig.Is(t, os.WriteFile(file, nil, 0o600), nil)
	refusal := func(dir string, options ...Option) error {
		_, err := Open(dir, options...)
		return err
	}
	wantText(t, refusal(""), "needs the path")
	wantText(t, refusal(file), file, "not a directory")
	wantText(t, refusal(t.TempDir(), Memory(256)), "disk.Memory is 256 bytes")
	wantText(t, refusal(t.TempDir(), Retention(-1)), "disk.Retention")
}

func TestOnlyThisPackageLinksPebble(t *testing.T) {
	const module = "github.com/troupe-go/troupe"
	output, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{range .Deps}}{{if eq . "github.com/cockroachdb/pebble/v2"}}{{if ne $.Name "main"}}{{$.ImportPath}}{{end}}{{end}}{{end}}`, module, module+"/keyed/...").Output()
	if got := strings.TrimSpace(string(output)); err != nil || got != module+"/keyed/disk" {
		t.Errorf("Pebble is linked by %q (%v)", got, err)
	}
}
