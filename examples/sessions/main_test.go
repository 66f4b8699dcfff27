package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/troupetest"
)

// network takes requests to instances by their addresses.
type network struct {
	instances map[string]http.Handler
	forwards  int
}

func (n *network) RoundTrip(r *http.Request) (*http.Response, error) {
	n.forwards++
	answer := httptest.NewRecorder()
	n.instances[r.URL.Host].ServeHTTP(answer, r)
	return answer.Result(), nil
}

func (n *network) start(k *troupetest.Cluster, address string) *troupetest.Consumer {
	sessions := newSessions(2 * time.Minute)
	n.instances[address] = queries(sessions, n)
	return k.Start(troupe.Config{Membership: troupe.MembershipConfig{Advertise: address}, Logger: zap.NewNop()}, sessions.Handler())
}

func (n *network) ask(address string, customer int) string {
	answer := httptest.NewRecorder()
	n.instances[address].ServeHTTP(answer, httptest.NewRequest(http.MethodGet, fmt.Sprint("/sessions/customer-", customer), nil))
	return fmt.Sprint(answer.Code, " ", strings.TrimSpace(answer.Body.String()))
}

func TestEitherInstanceAnswersAndEachSessionClosesOnce(t *testing.T) {
	troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
		const customers = 20
		k.CreateTopic(troupetest.DefaultTopic, 4)
		k.CreateTopic("sessions", 1)
		buy := func() {
			for c := range customers {
				k.Send(troupe.To(troupetest.DefaultTopic), troupetest.Keyed(fmt.Sprint("customer-", c), `{"cents":250}`)...)
			}
		}
		n := &network{instances: map[string]http.Handler{}}
		a, b := n.start(k, "a"), n.start(k, "b")
		time.Sleep(time.Minute)
		buy()
		a.WaitHandled()
		for c := range customers {
			for address := range n.instances {
				rig.Equal(t, "the answer of "+address, n.ask(address, c), `200 {"orders":1,"cents":250}`)
			}
		}
		rig.Equal(t, "forwards", n.forwards, customers)

		buy()
		b.Crash()
		a.WaitHandled()
		for c := range customers {
			rig.Equal(t, "the answer after a crash", n.ask("a", c), `200 {"orders":2,"cents":500}`)
		}
		time.Sleep(2 * time.Minute)
		a.WaitHandled()
		k.AssertValues("sessions", slices.Repeat([]string{`{"orders":2,"cents":500}`}, customers)...)
		rig.Equal(t, "a closed session", n.ask("a", 0), "404 that customer has no open session")
	})
}

func TestARequestIsForwardedOnlyOnce(t *testing.T) {
	troupetest.Run(t, func(t *testing.T, k *troupetest.Cluster) {
		n := &network{instances: map[string]http.Handler{}}
		n.start(k, "owner").WaitHandled()
		n.start(k, "other")
		time.Sleep(time.Minute)
		n.instances["owner"] = n.instances["other"] // as if the address were out of date
		rig.Equal(t, "the answer", n.ask("other", 0), `503 partition 0 is at "owner"`)
		rig.Equal(t, "forwards", n.forwards, 1)
	})
}
