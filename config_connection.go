package troupe

import (
	"fmt"
	"maps"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/internal/wire"
)

func (s *settings) checkConnection(p *schema.Problems) {
	if s.Dialer == nil {
		s.Dialer = (&net.Dialer{}).DialContext
	}
	s.dial = wire.DialConfig{Dial: s.Dialer, ClientID: s.ClientID, Pins: wire.Pins{}, Timeout: s.RequestTimeout}
	p.Check(len(s.Brokers) > 0 || s.Client != nil, "brokers", "is required, such as [localhost:9092]")
	for i, addr := range s.Brokers {
		host, port, err := net.SplitHostPort(addr)
		if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || host == "" || strings.ContainsAny(host, "/@, ") {
			// The entry is not repeated, since a URL may carry a password.
			p.Add("brokers", fmt.Sprintf("entry %d is not a host:port such as localhost:9092", i+1))
		}
	}
	s.checkSecurity(p)
	checkMillis(p, "request_timeout", s.RequestTimeout)
	for _, api := range slices.Sorted(maps.Keys(s.APIVersions)) {
		if err := s.dial.Pins.Set(api, s.APIVersions[api]); err != nil {
			p.Add("api_versions", err.Error())
		}
	}
	for key, name := range map[string]string{"group": s.Group, "client_id": s.ClientID, "rack": s.Rack, "membership.instance_id": s.Membership.InstanceID} {
		p.Check(len(name) <= math.MaxInt16, key, "is longer than Kafka's limit of 32,767 bytes")
	}
}

func (s *settings) newCluster(bus *events.Bus) *actors.Cluster {
	return actors.NewCluster(actors.ClusterConfig{
		Seeds:   s.Brokers,
		Dial:    s.dial,
		Restart: s.Restart.Connection,
		Bus:     bus,
	})
}
