package committer

import "sync"

// room bounds the staged output of all partitions. Its lock comes after any other.
//
// Three eighths of the limit bring a commit forward. From twice that, partitions that
// have staged some wait, which leaves the rest to those that have not: output
// that is stuck behind a held record then stops no other partition.
type room struct {
	limit  int
	commit func()

	mu      sync.Mutex
	used    int
	waiting map[*Progress]func()
}

// early is the use that brings a commit forward.
func (r *room) early() int { return r.limit / 8 * 3 }

func (r *room) add(bytes int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.used
	if r.used += bytes; before < r.early() && r.used >= r.early() {
		r.commit()
	}
	if bytes < 0 {
		for _, wake := range r.waiting {
			wake()
		}
		clear(r.waiting)
	}
}

// pressing reports whether a commit should not wait for the interval.
func (r *room) pressing() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.used > 0 && r.used >= r.early()
}

func (r *room) refuses(p *Progress, hasSome bool, wake func()) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.used < 2*r.early() || r.used < r.limit && !hasSome {
		return false
	}
	if r.waiting[p] == nil {
		r.commit()
	}
	r.waiting[p] = wake
	return true
}
