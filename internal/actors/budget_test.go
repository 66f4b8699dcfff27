package actors

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// shareSize is the size of each half of the budgets here. A claim above an eighth of it is large.
const (
	shareSize = 8 << 20
	eighth    = shareSize / 8
)

func expectBudget(t *testing.T, b *Budget, leased, writtenOff int) {
	t.Helper()
	if l, w := b.Used(); l != leased || w != writtenOff {
		t.Fatalf("%d bytes are leased and %d written off, want %d and %d", l, w, leased, writtenOff)
	}
}

// ask returns a lease that is empty until its claim is granted.
func ask(a *Account, share Share, n int) *Lease {
	lease := new(Lease)
	*lease, _ = a.Take(share, n, func(granted Lease) { *lease = granted })
	return lease
}

func expectGranted(t *testing.T, want bool, leases ...*Lease) {
	t.Helper()
	for i, lease := range leases {
		if granted := lease.Size() > 0; granted != want {
			t.Fatalf("claim %d: granted is %v", i, granted)
		}
	}
}

func TestClaimsAreServedInTurn(t *testing.T) {
	b, waits := NewBudget(2*shareSize), 0
	b.OnWait = func() { waits++ }
	full, other := b.Open().Charge(shareSize-10), b.Open()
	first, second := ask(other, Decoded, 100), ask(other, Decoded, 1)
	expectGranted(t, false, first, second)
	if waits != 2 || !b.Waiting(nil) || b.Waiting(other) || b.Starved() {
		t.Fatalf("after %d waits, the budget is wrong about who waits", waits)
	}
	expectGranted(t, true, ask(other, Fetched, eighth))
	full.Resize(shareSize - 100)
	expectGranted(t, true, first)
	expectGranted(t, false, second)
	first.Release()
	expectGranted(t, true, second)
}

func TestTheLastQuarterIsKeptFromAnAccountThatHoards(t *testing.T) {
	b := NewBudget(2 * shareSize)
	hoarder, modest := b.Open(), b.Open()
	hoard := hoarder.Charge(5 * eighth)
	expectGranted(t, true, ask(hoarder, Decoded, eighth))
	more := ask(hoarder, Decoded, 1)
	expectGranted(t, false, more)
	expectGranted(t, true, ask(modest, Decoded, eighth), ask(modest, Decoded, eighth))
	hoard.Release()
	expectGranted(t, true, more)
}

func TestOneAccountAtATimeOverdrawsAndTakesNoRoom(t *testing.T) {
	b := NewBudget(2 * shareSize)
	first, second := b.Open(), b.Open()
	fetched := ask(first, Fetched, 2*shareSize)
	waiting, again := ask(second, Decoded, 2*shareSize), ask(first, Fetched, 2*shareSize)
	decoded, small := ask(first, Decoded, 3*shareSize), ask(second, Fetched, eighth)
	expectGranted(t, true, fetched, decoded, small)
	expectGranted(t, false, waiting, again)
	expectBudget(t, b, 5*shareSize+eighth, 0)
	decoded.Release()
	expectGranted(t, false, waiting)
	fetched.Release()
	expectGranted(t, true, waiting)
	expectGranted(t, false, again)
	waiting.Release()
	expectGranted(t, true, again)
}

func TestAWriteOffFreesRoomAndRestrictsTheBudgetUntilItsBytesComeBack(t *testing.T) {
	b := NewBudget(2 * shareSize)
	stuck := b.Open()
	hung := stuck.Charge(shareSize)
	waiting := ask(b.Open(), Decoded, 10)
	stuck.WriteOff()
	expectGranted(t, true, waiting)
	later := stuck.Charge(5)
	expectBudget(t, b, 15, shareSize)
	if !b.Restricted() {
		t.Fatal("the budget is not restricted")
	}
	hung.Resize(tolerated)
	if b.Restricted() {
		t.Fatal("a little restricts the budget")
	}
	later.Release()
	hung.Release()
	expectBudget(t, b, 10, 0)
}

func TestCloseReturnsFetchedBytesAndWritesDecodedOnesOff(t *testing.T) {
	b := NewBudget(2 * shareSize)
	a := b.Open()
	fetched, returned, abandoned := ask(a, Fetched, 7), a.Charge(10), a.Charge(shareSize)
	waiting := ask(a, Decoded, 1)
	a.Close()
	a.Close()
	expectGranted(t, false, waiting, ask(a, Fetched, 1))
	expectBudget(t, b, 0, shareSize+10)
	fetched.Release()
	returned.Release()
	expectBudget(t, b, 0, shareSize)
	a.Forget()
	abandoned.Release()
	expectBudget(t, b, 0, 0)
	if b.Restricted() || b.Waiting(nil) || b.FairPart() != shareSize {
		t.Fatal("the account has left a trace")
	}
}

func TestACancelledClaimLeavesTheLineAndGivesBackWhatItWasGranted(t *testing.T) {
	b, wakes := NewBudget(2*shareSize), 0
	full := b.Open().Charge(shareSize - 10)
	claim := b.Open().NewClaim(func() { wakes++ })
	claim.Take(100)
	behind := ask(b.Open(), Decoded, 10)
	claim.Cancel()
	expectGranted(t, true, behind)

	if _, ok := claim.Take(100); ok || !claim.Waiting() {
		t.Fatal("the claim does not wait")
	}
	full.Release()
	expectBudget(t, b, 110, 0)
	claim.Cancel()
	expectBudget(t, b, 10, 0)
	if lease, _ := claim.Take(5); wakes != 1 || lease.Size() != 5 {
		t.Fatalf("after %d wakes, a new claim got %d bytes", wakes, lease.Size())
	}
}

func TestRandomUseLeaksNoByteAndLeavesNoClaimWaiting(t *testing.T) {
	for seed := range uint64(300) {
		rng, b := rand.New(rand.NewPCG(seed, 0)), NewBudget(2*shareSize)
		accounts := []*Account{b.Open(), b.Open(), b.Open()}
		var leases []*Lease
		for range 200 {
			i, n := rng.IntN(len(accounts)), 1+rng.IntN([]int{100, eighth, 2 * shareSize}[rng.IntN(3)])
			lease := new(Lease)
			if len(leases) > 0 {
				lease = leases[rng.IntN(len(leases))]
			}
			switch action := rng.IntN(20); {
			case action < 7:
				leases = append(leases, ask(accounts[i], Share(rng.IntN(2)), n))
			case action == 7:
				leases = append(leases, new(accounts[i].Charge(n)))
			case action == 8:
				accounts[i].WriteOff()
			case action == 9:
				accounts[i].Close()
				accounts[i] = b.Open()
			case lease.Size() == 0:
			case action == 10:
				lease.Resize(n)
			case action == 11 && lease.share == Fetched:
				lease.MoveToDecoded()
			default:
				lease.Release()
			}
			want := 0
			for _, l := range leases {
				if l.Size() > 0 && (l.share == Decoded || !l.account.closed) {
					want += l.Size()
				}
			}
			if leased, writtenOff := b.Used(); leased+writtenOff != want {
				t.Fatalf("seed %d: the budget counts %d and %d bytes, and the leases have %d", seed, leased, writtenOff, want)
			}
		}
		for slices.ContainsFunc(leases, func(l *Lease) bool { return l.Size() > 0 }) {
			for _, l := range leases {
				l.Release()
			}
		}
		if leased, writtenOff := b.Used(); leased != 0 || writtenOff != 0 || b.Waiting(nil) || b.Restricted() {
			t.Fatalf("seed %d: %d and %d bytes are left; a claim waits: %v", seed, leased, writtenOff, b.Waiting(nil))
		}
	}
}
