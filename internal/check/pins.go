package check

import (
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/internal/wire"
)

// firstMetadataWithIDs is the first version of Metadata that tells each topic's id.
const firstMetadataWithIDs = 10

// Pins parses api_versions.
func Pins(p *schema.Problems, versions map[string]int16) wire.Pins {
	pins := wire.Pins{}
	for _, api := range slices.Sorted(maps.Keys(versions)) {
		if err := pins.Set(api, versions[api]); err != nil {
			p.Add("api_versions", err.Error())
		}
	}
	if pins[kmsg.Fetch] > actors.LastFetchByName {
		PinsAllow(p, pins, "a Fetch that names topics by id", "the pin of Fetch", wire.Pins{kmsg.Metadata: firstMetadataWithIDs})
	}
	return pins
}

// MembershipPins refuses the pins under which the consumer protocol, or a static member, could not work.
func MembershipPins(p *schema.Problems, pins wire.Pins, consumerProtocol, static bool) {
	if consumerProtocol {
		PinsAllow(p, pins, "the consumer protocol", "membership.protocol", wire.Pins{kmsg.Metadata: firstMetadataWithIDs, kmsg.OffsetCommit: 9})
	} else if static {
		// Without the id, these could not be fenced. JoinGroup is checked when it is sent, as the broker may lack it too.
		PinsAllow(p, pins, "a static member", "membership.instance_id", wire.Pins{kmsg.SyncGroup: 3, kmsg.Heartbeat: 3, kmsg.LeaveGroup: 3, kmsg.OffsetCommit: 7})
	}
}

// PinsAllow refuses each pin that is below the version that a feature needs. setting is what turns the feature on.
func PinsAllow(p *schema.Problems, pins wire.Pins, feature, setting string, needed wire.Pins) {
	for api, least := range needed {
		pin, pinned := pins[api]
		p.Check(!pinned || pin >= least, "api_versions", fmt.Sprintf("%s needs %s v%d or later; remove the pin, or remove %s", feature, api.Name(), least, setting))
	}
}
