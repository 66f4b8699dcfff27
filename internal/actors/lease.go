package actors

// Lease is a number of bytes of one share. The zero Lease is empty.
type Lease struct {
	account   *Account
	share     Share
	size      int
	overdraft bool
	// writeOffs is the account's count when the lease was made. A decoded lease from before a write-off is written off.
	writeOffs int
}

// Size returns the lease's bytes.
func (l *Lease) Size() int { return l.size }

// Resize makes the lease n bytes, to match what it turned out to cover. Growing does not wait.
func (l *Lease) Resize(n int) {
	if l.account == nil || l.size == n {
		return
	}
	b := l.account.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	shrinks := n < l.size
	l.resize(n)
	if shrinks {
		b.serveAll()
	}
}

// Release returns the lease's bytes.
func (l *Lease) Release() { l.Resize(0) }

// MoveToDecoded moves a lease on fetched bytes to the other share, once decoded records point into them.
func (l *Lease) MoveToDecoded() {
	if l.account == nil {
		return
	}
	b := l.account.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	size := l.size
	l.resize(0)
	l.share, l.writeOffs = Decoded, l.account.writeOffs
	l.resize(size)
	b.serveAll()
}

func (l *Lease) resize(n int) {
	a, change := l.account, n-l.size
	switch {
	case a.forgotten || a.closed && l.share == Fetched:
	case a.closed || l.share == Decoded && l.writeOffs != a.writeOffs:
		a.addWrittenOff(change)
	case l.overdraft:
		a.addOverdraft(l.share, change)
	default:
		a.addHeld(l.share, change)
	}
	l.size = n
}

// split moves n bytes of the lease to a new one on another account. If the lease
// has fewer, the new one gets them all the same: they are already in memory.
func (l *Lease) split(to *Account, n int) Lease {
	to.budget.mu.Lock()
	defer to.budget.mu.Unlock()
	part := Lease{account: to, share: l.share}
	part.resize(n)
	l.resize(max(0, l.size-n))
	return part
}

// merge adds another lease of the same account and share to this one.
func (l *Lease) merge(other Lease) { l.size += other.size }
