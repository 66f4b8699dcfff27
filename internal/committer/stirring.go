package committer

import "sync"

// stirring lists the entries whose progress may have changed since the committer
// last looked, so that idle partitions cost it nothing. Its lock comes after any other.
//
// Its rule: a tracked Progress is listed unless its current counter rests.
type stirring struct {
	rouse func()

	mu      sync.Mutex
	entries []*entry
	dozing  bool
}

func (s *stirring) add(e *entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries = append(s.entries, e); s.dozing {
		s.dozing = false
		s.rouse()
	}
}

// doze reports whether the list is empty. If so, the next addition calls rouse.
func (s *stirring) doze() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dozing = len(s.entries) == 0
	return s.dozing
}

// take empties the list. The caller passes each entry to relist, or has forgotten it.
func (s *stirring) take() []*entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.entries
	s.entries = nil
	return taken
}

// Rest promises that the counter will not be set before Stir.
func (p *Progress) Rest(c *Counter) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.resting = true
}

// Stir ends the counter's rest.
func (p *Progress) Stir(c *Counter) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.resting = false
	p.list()
}

// relist puts back a progress that was taken off the list, unless it rests. Read the progress after this.
func (p *Progress) relist() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listed = false
	p.list()
}

// list needs the lock.
func (p *Progress) list() {
	if !p.listed && !p.counter.resting && p.ledger != nil {
		p.listed = true
		p.ledger.stirring.add(p.entry)
	}
}
