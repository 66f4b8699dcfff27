package producer

import (
	"runtime"
	"sync"

	"github.com/troupe-go/troupe/supervisor"
)

// packers compress large batches, oldest first, on at most half of the processors.
// Each goes on to the next batch while there is one, which keeps its codec's tables in the cache.
type packers struct {
	mu      sync.Mutex
	queue   []*batch
	running int
}

func (p *Producer) packSoon(b *batch) {
	q := &p.packers
	q.mu.Lock()
	defer q.mu.Unlock()
	q.queue = append(q.queue, b)
	if q.running < max(1, runtime.GOMAXPROCS(0)/2) {
		q.running++
		go func() {
			for b := q.next(); b != nil; b = q.next() {
				p.pack(b)
			}
		}()
	}
}

// helpPack has a sender that outruns the packers compress the newest batch, which is still in its
// cache. Otherwise the whole buffer would fill with batches that wait, each in fresh memory.
func (p *Producer) helpPack() {
	q := &p.packers
	var b *batch
	q.mu.Lock()
	if last := len(q.queue) - 1; last >= q.running {
		b, q.queue[last], q.queue = q.queue[last], nil, q.queue[:last]
	}
	q.mu.Unlock()
	if b != nil {
		p.pack(b)
	}
}

// pack compresses a batch outside the actor. A panic in a codec fails that batch alone.
func (p *Producer) pack(b *batch) {
	supervisor.Guard(b.pack, func(err error) { b.packErr.Store(&err) })
	p.wake()
}

// next returns nil, and counts its caller out, when there is nothing to pack.
func (q *packers) next() (b *batch) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.queue) == 0 {
		q.running--
		return nil
	}
	b, q.queue[0] = q.queue[0], nil
	q.queue = q.queue[1:]
	return b
}
