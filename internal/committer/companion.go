package committer

import "github.com/troupe-go/troupe/internal/output"

// Companion is what a partition keeps in a topic of its own, which is written only in the transactions that commit
// the partition's offset. Its methods are called under the lock of the Progress, and must not block.
type Companion interface {
	// Seal hands over the output that is to be committed once the records before position are.
	Seal(position int64) []*output.Output
	// Restart says that only the work of this counter counts from now on. moved is set after a seek or a reset.
	Restart(c *Counter, moved bool)
	// Close ends the ownership. What has not been handed over is dropped.
	Close()
}

// Attach gives the progress its companion, before any work begins.
func (p *Progress) Attach(c Companion) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.companion = c
	c.Restart(p.counter, true)
}

// Seal has the companion hand over what it can, now.
func (p *Progress) Seal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.committable()
}

// Touch has the next commit look at the progress, even if its counter is idle.
func (p *Progress) Touch() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.list != nil {
		p.list.Add(&p.item)
	}
}

// Staged says that a companion has output. Enough of that brings a commit forward.
func (l *Ledger) Staged() {
	if t := l.cfg.Transactions; t != nil && !l.hurried.Load() && t.Room.Filling() {
		l.Hurry()
	}
}
