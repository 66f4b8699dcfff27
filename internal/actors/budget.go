package actors

import (
	"container/list"
	"sync"
	"sync/atomic"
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

// tolerated is how much of an account may be written off before the budget is restricted.
const tolerated = 128 << 10

// Budget caps the bytes that a consumer holds. Bytes are leased to accounts,
// and closing an account returns them all, so no crash can leak any.
//
// Claims are served in turn. One that is too large to count on room may overdraw instead. Only one account at a time
// can, by one lease per share; overdrawn bytes take no room from the others.
//
// Decoded bytes that nothing can free, such as those of a hung call, can be written off. They then take no room either.
// While any account has more than a little written off the budget is restricted, and readers must keep what can get
// stuck small. The budget's lock comes after any other.
type Budget struct {
	// OnWait is called when a claim has to wait. Set it before the first use. It must not block.
	OnWait func()

	size int // of each share
	// restrictors counts the accounts that have more than tolerated written off.
	restrictors atomic.Int32

	mu       sync.Mutex
	used     [shares]int
	accounts int
	// expected is the part of used[Fetched] that fetchers hold for responses that have not come.
	expected   int
	writtenOff int
	overdrawn  *Account
	// waiting holds each share's claims in their order: the large ones, which may overdraw, and the others.
	waiting [shares]struct{ small, large list.List }
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int) *Budget { return &Budget{size: limit / int(shares), OnWait: func() {}} }

// ShareSize returns the size of each share.
func (b *Budget) ShareSize() int { return b.size }

// LargestSmallClaim is the most that can be claimed with no need for the overdraft.
func (b *Budget) LargestSmallClaim() int { return b.size / 8 }

// Used returns the bytes on lease, overdrawn ones included, and the bytes that are written off.
func (b *Budget) Used() (leased, writtenOff int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	leased = b.used[Fetched] + b.used[Decoded]
	if a := b.overdrawn; a != nil {
		leased += a.overdraft[Fetched] + a.overdraft[Decoded]
	}
	return leased, b.writtenOff
}

// Restricted reports whether an account has more than a little written off.
func (b *Budget) Restricted() bool { return b.restrictors.Load() > 0 }

// Starved reports whether a fetch is waiting for memory.
func (b *Budget) Starved() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.waiting[Fetched].small.Len()+b.waiting[Fetched].large.Len() > 0
}

// Waiting reports whether an account other than except, which may be nil, waits for memory.
func (b *Budget) Waiting(except *Account) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	claims := 0
	for share := range shares {
		claims += b.waiting[share].small.Len() + b.waiting[share].large.Len()
	}
	if except != nil {
		claims -= len(except.claims)
	}
	return claims > 0
}

// FairPart returns a share divided among the open accounts.
func (b *Budget) FairPart() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.size / max(1, b.accounts)
}

// delivered returns the fetched bytes that partitions hold.
func (b *Budget) delivered() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used[Fetched] - b.expected
}

// claim is a request for between least and most bytes. The budget's lock guards it.
type claim struct {
	account     *Account
	share       Share
	least, most int
	large       bool
	granted     func(Lease)
	place       *list.Element
}

func (c *claim) line() *list.List {
	waiting := &c.account.budget.waiting[c.share]
	if c.large {
		return &waiting.large
	}
	return &waiting.small
}

// overFairPart reports whether the claim's account has deferred work piling up. The last quarter of the decoded share is
// kept for the others, and its claims hold up none of theirs.
func (c *claim) overFairPart() bool {
	b := c.account.budget
	return c.share == Decoded && c.account.held[Decoded] > b.size/b.accounts/2
}

// request grants a claim now, or else puts it in line if it has a granted function. It needs the lock.
func (b *Budget) request(c claim) (lease Lease, waiting *claim) {
	if c.account.closed {
		return Lease{}, nil
	}
	lease = b.grant(&c, b.serve(c.share))
	if lease.size > 0 || c.granted == nil {
		return lease, nil
	}
	waiting = new(c)
	waiting.place = waiting.line().PushBack(waiting)
	c.account.claims = append(c.account.claims, waiting)
	b.OnWait()
	return Lease{}, waiting
}

// grant returns an empty lease if the claim cannot be met. With blocked, an earlier claim is waiting for the room.
func (b *Budget) grant(c *claim, blocked bool) Lease {
	a := c.account
	lease := Lease{account: a, share: c.share, writeOffs: a.writeOffs}
	free := b.size - b.used[c.share]
	if c.share == Fetched {
		free -= max(0, b.used[Decoded]-b.size) // chunks move there without waiting for room
	}
	if c.overFairPart() {
		free -= b.size / 4
	}
	switch {
	case free >= c.least && !blocked:
		lease.resize(min(free, c.most))
	case c.large && (b.overdrawn == nil || b.overdrawn == a) && a.overdraft[c.share] == 0:
		lease.overdraft = true
		lease.resize(c.least)
	}
	return lease
}

// serve grants the waiting claims whose turn it is, and reports whether one still waits for room. It needs the lock.
func (b *Budget) serve(share Share) (blocked bool) {
	for place := b.waiting[share].small.Front(); place != nil && !blocked; {
		c := place.Value.(*claim)
		place = place.Next()
		blocked = !b.offer(c, false) && !c.overFairPart()
	}
	for place := b.waiting[share].large.Front(); place != nil; {
		c := place.Value.(*claim)
		place = place.Next()
		if !b.offer(c, blocked) && b.overdrawn != c.account {
			break
		}
	}
	// The account that has the overdraft may need the other share's too, in order to give it back.
	if a := b.overdrawn; a != nil {
		for _, c := range a.claims {
			if c.large && c.share == share && b.offer(c, blocked) {
				break
			}
		}
	}
	return blocked
}

func (b *Budget) serveAll() {
	b.serve(Decoded)
	b.serve(Fetched)
}

// offer grants a waiting claim if it can.
func (b *Budget) offer(c *claim, blocked bool) bool {
	lease := b.grant(c, blocked)
	if lease.size == 0 {
		return false
	}
	c.withdraw()
	c.granted(lease)
	return true
}
