package actors

import "slices"

// Account holds the leases of one worker or one fetcher. The budget's lock guards it.
type Account struct {
	budget          *Budget
	held, overdraft [shares]int
	// writtenOff is the bytes of leases from before the latest of so many writeOffs.
	writtenOff, writeOffs int
	claims                []*claim
	closed, forgotten     bool
	fetcher               bool
}

// Open returns a new account.
func (b *Budget) Open() *Account {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.accounts++
	return &Account{budget: b}
}

// Held returns the account's bytes that count against the budget, and those that are written off.
func (a *Account) Held() (fetched, decoded, writtenOff int) {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	return a.held[Fetched] + a.overdraft[Fetched], a.held[Decoded] + a.overdraft[Decoded], a.writtenOff
}

// WriteOff takes the account's decoded bytes out of the budget, though they are still in memory.
func (a *Account) WriteOff() {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	a.writeOff()
	a.budget.serveAll()
}

func (a *Account) writeOff() {
	a.addWrittenOff(a.held[Decoded] + a.overdraft[Decoded])
	a.writeOffs++
	a.returnShare(Decoded)
}

func (a *Account) returnShare(share Share) {
	a.addHeld(share, -a.held[share])
	a.addOverdraft(share, -a.overdraft[share])
}

// Close returns the account's fetched bytes, and writes its decoded ones off. It gets no more leases.
func (a *Account) Close() {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if a.closed {
		return
	}
	for len(a.claims) > 0 {
		a.claims[0].withdraw()
	}
	a.writeOff()
	a.returnShare(Fetched)
	a.closed = true
	b.accounts--
	b.serveAll()
}

// Forget says that nothing that a closed account had is in use any more.
func (a *Account) Forget() {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	a.addWrittenOff(-a.writtenOff)
	a.forgotten = true
}

func (a *Account) addHeld(share Share, n int) {
	a.held[share] += n
	a.budget.used[share] += n
	if a.fetcher {
		a.budget.expected += n
	}
}

func (a *Account) addOverdraft(share Share, n int) {
	b := a.budget
	a.overdraft[share] += n
	if a.overdraft != [shares]int{} {
		b.overdrawn = a
	} else if b.overdrawn == a {
		b.overdrawn = nil
	}
}

func (a *Account) addWrittenOff(n int) {
	was := a.writtenOff > tolerated
	a.writtenOff += n
	a.budget.writtenOff += n
	switch is := a.writtenOff > tolerated; {
	case is && !was:
		a.budget.restrictors.Add(1)
	case was && !is:
		a.budget.restrictors.Add(-1)
	}
}

func (c *claim) withdraw() {
	c.line().Remove(c.place)
	c.account.claims = slices.DeleteFunc(c.account.claims, func(other *claim) bool { return other == c })
}

// Take leases exactly n bytes, overdrawing if it must and may. If it cannot
// yet, it returns false, and later calls granted, which must not block.
func (a *Account) Take(share Share, n int, granted func(Lease)) (Lease, bool) {
	return a.request(a.exactly(share, n, granted))
}

func (a *Account) exactly(share Share, n int, granted func(Lease)) claim {
	// A small lease soon finds room, and must not occupy the overdraft meanwhile.
	return claim{account: a, share: share, least: n, most: n, large: n > a.budget.LargestSmallClaim(), granted: granted}
}

// reserve is Take for as many fetched bytes as are free, between least and most. With a nil granted, it does not wait.
func (a *Account) reserve(least, most int, granted func(Lease)) (Lease, bool) {
	return a.request(claim{account: a, share: Fetched, least: least, most: most, granted: granted})
}

func (a *Account) request(c claim) (Lease, bool) {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	lease, _ := a.budget.request(c)
	return lease, lease.size > 0
}

// Charge leases n decoded bytes that are in memory already, and so cannot wait.
func (a *Account) Charge(n int) Lease {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	lease := Lease{account: a, share: Decoded, writeOffs: a.writeOffs}
	lease.resize(n)
	return lease
}

// Claim is a standing request for decoded bytes, which one goroutine at a time asks about.
type Claim struct {
	account *Account
	onGrant func(Lease)
	// asked is the owner's. The budget's lock guards waiting and granted.
	asked   bool
	waiting *claim
	granted Lease
}

// NewClaim returns a claim that calls wake, which must not block, when bytes that it waited for are ready.
func (a *Account) NewClaim(wake func()) *Claim {
	c := &Claim{account: a}
	c.onGrant = func(lease Lease) {
		c.waiting, c.granted = nil, lease
		wake()
	}
	return c
}

// Take leases n bytes, or returns the lease that an earlier Take waited for. Otherwise it reports false, and waits in line.
func (c *Claim) Take(n int) (lease Lease, ok bool) {
	b := c.account.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.asked {
		lease, c.granted = c.granted, Lease{}
	} else {
		lease, c.waiting = b.request(c.account.exactly(Decoded, n, c.onGrant))
	}
	c.asked = lease.size == 0
	return lease, !c.asked
}

// Waiting reports whether the last Take failed.
func (c *Claim) Waiting() bool { return c.asked }

// Cancel leaves the line, and gives back what was granted and not taken.
func (c *Claim) Cancel() {
	if !c.asked {
		return
	}
	b := c.account.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.waiting != nil && !c.account.closed {
		c.waiting.withdraw()
	}
	if c.granted.size > 0 {
		c.granted.resize(0)
	}
	c.asked, c.waiting = false, nil
	b.serveAll()
}
