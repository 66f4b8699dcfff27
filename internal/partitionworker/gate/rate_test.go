package gate_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe-go/troupe/internal/partitionworker/gate"
)

func TestARateChargesForTheRecordsThatWereReallyGiven(t *testing.T) {
	for given, wait := range map[int]time.Duration{0: 0, 1: time.Second, 5: 5 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			var rate gate.Rate
			rate.Set(1)
			woken := make(chan struct{}, 1)
			a, b := rate.Gate(func() {}), rate.Gate(func() { woken <- struct{}{} })
			began, call := time.Now(), &gate.Call{Records: 1}
			expect(t, gate.All{a}.Admit(call), "")
			expect(t, admit(b, false), false)
			call.Records = given
			a.Done(call)
			a.Yield()
			<-woken
			expect(t, time.Since(began).Round(time.Millisecond), wait)
			expect(t, admit(b, false), true)
		})
	}
}

func TestACallThatWasGivenNoRecordLeavesItsTokensToTheRunnersNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rate gate.Rate
		rate.Set(1)
		a, b := rate.Gate(func() {}), rate.Gate(func() {})
		defer b.Close()
		call := &gate.Call{Records: 1}
		expect(t, gate.All{a}.Admit(call), "")
		expect(t, admit(b, false), false)
		call.Records = 0
		a.Done(call)
		expect(t, admit(b, false), false)
		expect(t, admit(a, false), true)
		expect(t, admit(a, false), false)
		a.Close()
	})
}

func TestTokensThatWereKeptForACallGoBackWithYield(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rate gate.Rate
		rate.Set(1)
		a, b := rate.Gate(func() {}), rate.Gate(func() {})
		expect(t, a.Ready(&gate.Call{Records: 1}), true)
		expect(t, admit(b, false), false)
		a.Yield()
		expect(t, admit(b, false), true)
	})
}
