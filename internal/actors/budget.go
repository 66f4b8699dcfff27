package actors

import (
	"slices"
	"sync"
)

// Share is one half of a memory budget. Decoding has its own, so that fetched
// bytes can always be turned into records and thereby freed.
type Share int

// The shares of a budget.
const (
	Fetched Share = iota
	Decoded
	shares
)

// Budget caps the bytes that a consumer holds. Bytes are leased to accounts,
// and closing an account returns them all, so no crash can leak any.
//
// A lease too large to find room may overdraw. Only one account at a time can,
// by one lease per share; overdrawn bytes take no room from the others.
type Budget struct {
	size int // of each share

	mu       sync.Mutex
	used     [shares]int
	accounts int
	// expected is the part of used[Fetched] that fetchers hold for responses that have not come.
	expected  int
	overdrawn *Account
	waiting   [shares][]claim
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int) *Budget { return &Budget{size: limit / int(shares)} }

// ShareSize returns the size of each share.
func (b *Budget) ShareSize() int { return b.size }

// Used returns the bytes on lease, overdrawn ones included.
func (b *Budget) Used() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	used := b.used[Fetched] + b.used[Decoded]
	if a := b.overdrawn; a != nil {
		used += a.overdraft[Fetched] + a.overdraft[Decoded]
	}
	return used
}

// Starved reports whether a fetch is waiting for memory.
func (b *Budget) Starved() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.waiting[Fetched]) > 0
}

// FairPart returns a share divided among the open accounts.
func (b *Budget) FairPart() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.size / max(1, b.accounts)
}

// Account holds the leases of one worker or one fetcher.
type Account struct {
	budget    *Budget
	held      [shares]int
	overdraft [shares]int
	closed    bool
	fetcher   bool
}

// Open returns a new account.
func (b *Budget) Open() *Account {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.accounts++
	return &Account{budget: b}
}

// Close returns all of the account's bytes. Its leases count for nothing afterwards.
func (a *Account) Close() {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if a.closed {
		return
	}
	a.closed = true
	b.accounts--
	if b.overdrawn == a {
		b.overdrawn = nil
	}
	for share := range shares {
		b.used[share] -= a.held[share]
	}
	if a.fetcher {
		b.expected -= a.held[Fetched]
	}
	b.serve()
}

// Lease is a number of bytes of one share. The zero Lease is empty.
type Lease struct {
	account   *Account
	share     Share
	size      int
	overdraft bool
}

// Size returns the lease's bytes.
func (l *Lease) Size() int { return l.size }

type claim struct {
	account     *Account
	share       Share
	least, most int
	mayOverdraw bool
	granted     func(Lease)
}

// Take leases exactly n bytes, overdrawing if it must and may. If it cannot
// yet, it returns false, and later calls granted, which must not block.
func (a *Account) Take(share Share, n int, granted func(Lease)) (Lease, bool) {
	// A small lease soon finds room, and must not occupy the overdraft meanwhile.
	return a.claim(claim{a, share, n, n, n > a.budget.size/8, granted})
}

// reserve is Take for as many fetched bytes as are free, between least and most.
func (a *Account) reserve(least, most int, granted func(Lease)) (Lease, bool) {
	return a.claim(claim{a, Fetched, least, most, false, granted})
}

func (a *Account) claim(c claim) (Lease, bool) {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	lease, ok := b.grant(c)
	if !ok && c.granted != nil {
		b.waiting[c.share] = append(b.waiting[c.share], c)
	}
	return lease, ok
}

func (b *Budget) grant(c claim) (Lease, bool) {
	a := c.account
	if a.closed {
		return Lease{}, false
	}
	free := b.size - b.used[c.share]
	if c.share == Decoded && a.held[Decoded] > b.size/b.accounts/2 {
		// Deferred work piles up. The last quarter is kept for those that hold little.
		free -= b.size / 4
	}
	if free >= c.least {
		lease := Lease{account: a, share: c.share}
		lease.resize(min(free, c.most))
		return lease, true
	}
	if c.mayOverdraw && (b.overdrawn == nil || b.overdrawn == a) && a.overdraft[c.share] == 0 {
		b.overdrawn, a.overdraft[c.share] = a, c.least
		return Lease{account: a, share: c.share, size: c.least, overdraft: true}, true
	}
	return Lease{}, false
}

// serve grants the waiting claims that now fit, oldest first.
func (b *Budget) serve() {
	for share := range shares {
		b.waiting[share] = slices.DeleteFunc(b.waiting[share], func(c claim) bool {
			lease, ok := b.grant(c)
			if ok {
				c.granted(lease)
			}
			return ok || c.account.closed
		})
	}
}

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
		b.serve()
	}
}

// Release returns the lease's bytes.
func (l *Lease) Release() { l.Resize(0) }

func (l *Lease) resize(n int) {
	a, b := l.account, l.account.budget
	switch {
	case a.closed:
	case l.overdraft:
		a.overdraft[l.share] = n
		l.overdraft = n > 0
		if a.overdraft == [shares]int{} {
			b.overdrawn = nil
		}
	default:
		a.held[l.share] += n - l.size
		b.used[l.share] += n - l.size
		if a.fetcher {
			b.expected += n - l.size
		}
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

// delivered returns the fetched bytes that partitions hold.
func (b *Budget) delivered() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used[Fetched] - b.expected
}
