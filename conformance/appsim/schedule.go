//go:build unix

package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"time"
)

const nodes = 3

type faultKind string

const (
	killMember   faultKind = "kill member"
	freezeMember faultKind = "freeze member"
	stopMember   faultKind = "stop member"

	// cutLink closes connections and refuses new ones. stallLink holds their bytes until it ends. muteLink lets
	// requests through, drops their replies, and closes the connections when it ends.
	cutLink   faultKind = "cut link"
	stallLink faultKind = "stall link"
	delayLink faultKind = "delay link"
	muteLink  faultKind = "lose replies"

	killCoordinator            faultKind = "kill group coordinator"
	killLeader                 faultKind = "kill leader"
	killTransactionCoordinator faultKind = "kill transaction coordinator"
	restartBroker              faultKind = "restart broker"
)

var (
	memberFaults = []faultKind{killMember, freezeMember, stopMember}
	linkFaults   = []faultKind{cutLink, stallLink, delayLink, muteLink}
	// brokerFaults come in this order, so that the restarts take the three nodes in turn.
	brokerFaults = []faultKind{killCoordinator, killLeader, restartBroker, restartBroker, restartBroker, killTransactionCoordinator}
)

type fault struct {
	kind      faultKind
	at, lasts time.Duration
	// target is the seat, or the client whose link it is. For a link, none means every client.
	target string
	// node is the broker. For a link, 0 means all three.
	node int
	// pick chooses the partition, the group or the producer whose broker is killed.
	pick int
}

func (f fault) String() string {
	text := string(f.kind)
	if f.target != "" || f.lasts > 0 {
		text += " of " + cmp.Or(f.target, "every client")
	}
	if f.node > 0 {
		text += fmt.Sprint(" at node ", f.node)
	}
	if f.lasts > 0 {
		text += fmt.Sprint(" for ", f.lasts)
	}
	return text
}

// plan returns the faults in order. It depends on the options alone, and not on which client is under test.
func plan(o options, groups []groupKind) []fault {
	random := rand.New(rand.NewPCG(o.seed, 0))
	seats, senders := seatNames(groups), senderNames()
	kinds := memberFaults
	if o.config == "" {
		kinds = append(kinds[:len(kinds):len(kinds)], linkFaults...)
	}

	faults := make([]fault, o.faults)
	for i := range o.brokerFaults {
		f := &faults[(4*i+1)*o.faults/(4*o.brokerFaults)]
		f.kind, f.pick = brokerFaults[i%len(brokerFaults)], random.IntN(1<<20)
		if f.kind == restartBroker {
			f.node = 1 + i%nodes
		}
	}
	var deck []int // dealing from it gives each kind its turn
	for i := range faults {
		f, slot := &faults[i], o.duration/time.Duration(o.faults)
		if f.at = slot*time.Duration(i) + time.Duration(random.Int64N(int64(slot))); f.kind != "" {
			continue
		}
		if len(deck) == 0 {
			deck = random.Perm(len(kinds))
		}
		dealt := deck[0]
		f.kind, f.target, deck = kinds[dealt], seats[random.IntN(len(seats))], deck[1:]
		// About half of these outlast a session, and some a request.
		f.lasts = (500*time.Millisecond + time.Duration(random.Int64N(int64(2*sessionTimeout)))).Round(100 * time.Millisecond)
		if dealt < len(memberFaults) {
			continue
		}
		f.node = random.IntN(nodes + 1)
		switch random.IntN(5) {
		case 0:
			f.target, f.node = "", 1+random.IntN(nodes)
		case 1, 2:
			f.target = senders[random.IntN(len(senders))]
		}
	}
	return faults
}

func seatNames(groups []groupKind) (names []string) {
	for _, g := range groups {
		for i := range membersPerGroup {
			names = append(names, g.seatName(i))
		}
	}
	return names
}

// senderNames lists the clients that run in the simulator's own process.
func senderNames() (names []string) {
	for _, w := range writerKinds {
		names = append(names, w.name)
	}
	return append(names, adminName)
}
