package kerberos

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// slowKDC takes ten seconds over a request for any host but "quick". It refuses the first request for "flaky".
type slowKDC struct {
	cache    ticketCache
	requests atomic.Int32
}

var errRefused = errors.New("refused")

func (k *slowKDC) ask(host string) (t ticket, _ error) {
	nth := k.requests.Add(1)
	if host != "quick" {
		time.Sleep(10 * time.Second)
	}
	if host == "flaky" && nth == 1 {
		return t, errRefused
	}
	t.Realm = host
	return t, nil
}

// expect asks for a ticket, and checks the result and how long that took.
func (k *slowKDC) expect(t *testing.T, host string, patience, took time.Duration, want error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	began := time.Now()
	got, err := k.cache.get(ctx, host, k.ask)
	if !errors.Is(err, want) || time.Since(began) != took || err == nil && got.Realm != host {
		t.Errorf("%s: got a ticket for %q and the error %v after %v, want the error %v after %v", host, got.Realm, err, time.Since(began), want, took)
	}
}

func TestASlowKDCHoldsUpOnlyThoseWhoWaitForTheSameTicket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var k slowKDC
		go k.expect(t, "slow", time.Minute, 10*time.Second, nil)
		synctest.Wait()
		k.expect(t, "quick", time.Minute, 0, nil)
		k.expect(t, "slow", time.Second, time.Second, context.DeadlineExceeded)
		k.expect(t, "slow", time.Minute, 9*time.Second, nil)
		k.expect(t, "slow", time.Minute, 0, nil)
		if n := k.requests.Load(); n != 2 {
			t.Errorf("the KDC got %d requests, want one for each host", n)
		}
		time.Sleep(reuseFor)
		k.expect(t, "slow", time.Minute, 10*time.Second, nil)
	})
}

func TestAWaiterAsksAgainIfTheRequestFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var k slowKDC
		go k.expect(t, "flaky", time.Minute, 10*time.Second, errRefused)
		synctest.Wait()
		k.expect(t, "flaky", time.Minute, 20*time.Second, nil)
	})
}
