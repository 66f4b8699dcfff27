package troupe

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/troupe-go/troupe/internal/schema"
)

// checkSharedClient refuses connection settings that the shared client's would overrule. They may be left out, or repeat the client's.
func (s *settings) checkSharedClient(p *schema.Problems) {
	if s.Client == nil {
		return
	}
	const advice = "; leave it out, or connect a Client with it"
	client := s.Client.settings
	// Two lists of one cluster's brokers need not be the same.
	shared := slices.ContainsFunc(s.Brokers, func(addr string) bool { return slices.Contains(client.Brokers, addr) })
	p.Check(len(s.Brokers) == 0 || shared, "brokers", fmt.Sprintf("has none of the shared Client's %v%s", client.Brokers, advice))
	p.Check(s.TLS == nil || client.TLS != nil && *s.TLS == *client.TLS, "tls", "differs from the shared Client's"+advice)
	sameLogin := func(a, b *SASLConfig) bool {
		return strings.EqualFold(a.Mechanism, b.Mechanism) && a.Username == b.Username && a.CredentialsFile == b.CredentialsFile
	}
	p.Check(s.SASL == nil || client.SASL != nil && sameLogin(s.SASL, client.SASL), "sasl", "differs from the shared Client's"+advice)
	for _, api := range slices.Sorted(maps.Keys(s.dial.Pins)) {
		version, pinned := client.dial.Pins[api]
		p.Check(pinned && version == s.dial.Pins[api], "api_versions", fmt.Sprintf("the pin of %s differs from the shared Client's%s", api.Name(), advice))
	}
}
