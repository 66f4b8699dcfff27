package supervisor_test

import (
	"runtime"
	"strconv"
	"sync"
	"testing"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/supervisor"
)

// counter marks wg done for each message of type M.
func counter[M any](wg *sync.WaitGroup) func() actor.Actor {
	return func() actor.Actor { return actor.ReceiveFunc(on[M](func(actor.Context) { wg.Done() })) }
}

func startForBenchmark(b *testing.B, root *supervisor.Supervisor) {
	b.Helper()
	tree := supervisor.Start(supervisor.NewSystem(nil), root, nil)
	b.Cleanup(func() {
		tree.Stop()
		<-tree.Done()
	})
}

func BenchmarkStreamOf1000Messages(b *testing.B) {
	var wg sync.WaitGroup
	var handle supervisor.Handle
	system := supervisor.NewSystem(nil)
	pid := system.Root.Spawn(actor.PropsFromProducer(counter[string](&wg)))
	startForBenchmark(b, supervisor.New("root", supervisor.OneForOne,
		supervisor.Child{Name: "a", New: counter[string](&wg), Handle: &handle}))
	for name, send := range map[string]func(){
		"bare":       func() { system.Root.Send(pid, "message") },
		"supervised": func() { handle.Send("message") },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				wg.Add(1000)
				for range 1000 {
					send()
				}
				wg.Wait()
			}
		})
	}
}

func BenchmarkAddAndRemove10000Children(b *testing.B) {
	const n = 10_000
	var wg sync.WaitGroup
	root := supervisor.New("root", supervisor.OneForOne)
	startForBenchmark(b, root)
	heap := func() float64 {
		b.StopTimer()
		defer b.StartTimer()
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	empty, full := heap(), 0.0
	for b.Loop() {
		wg.Add(n)
		for i := range n {
			root.Add(supervisor.Child{Name: strconv.Itoa(i), New: counter[*actor.Started](&wg)})
		}
		wg.Wait()
		if full == 0 {
			full = heap()
		}
		wg.Add(n)
		for i := range n {
			root.Remove(strconv.Itoa(i), wg.Done)
		}
		wg.Wait()
	}
	b.ReportMetric((full-empty)/n, "B/child")
}

func BenchmarkNewSystem(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		supervisor.NewSystem(nil)
	}
}
