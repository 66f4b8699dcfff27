package health

import (
	"strings"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/brief"
	"github.com/troupe-go/troupe/telemetry"
)

const (
	noBroker = "no broker can be reached"
	noLeader = "its leader cannot be reached, so its lag is unknown"
)

// Client is the health of a client's connections.
type Client struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Reason string `json:"reason,omitempty"`
}

// Client judges one client's snapshot. It is Stalled while a broker that it uses cannot be reached, and otherwise Idle.
func (Options) Client(s troupe.ClientSnapshot) Client {
	switch {
	case cutOff(s):
		return Client{s.Name, Stalled, noBroker}
	case len(s.BrokersDown) > 0:
		return Client{s.Name, Stalled, brief.Text("these brokers cannot be reached: " + strings.Join(s.BrokersDown, ", "))}
	}
	return Client{Name: s.Name, Status: Idle}
}

// cutOff tells an outage from a first connection that is still being made.
func cutOff(s troupe.ClientSnapshot) bool {
	return !s.Reachable && s.Counts[telemetry.ConnectionFailed{}.Kind().Name] > 0
}
