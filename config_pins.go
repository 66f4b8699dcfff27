package troupe

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/internal/wire"
)

// firstMetadataWithIDs is the first version of Metadata that tells each topic's id.
const firstMetadataWithIDs = 10

// checkPins refuses the pins under which another setting could not work.
func (s *settings) checkPins(p *schema.Problems) {
	if s.dial.Pins[kmsg.Fetch] > actors.LastFetchByName {
		s.checkLeast(p, "a Fetch that names topics by id", "the pin of Fetch", wire.Pins{kmsg.Metadata: firstMetadataWithIDs})
	}
	if s.Membership.Protocol == ConsumerProtocol {
		s.checkLeast(p, "the consumer protocol", "membership.protocol", wire.Pins{kmsg.Metadata: firstMetadataWithIDs, kmsg.OffsetCommit: 9})
	} else if s.Membership.InstanceID != "" {
		// Without the id, these could not be fenced. JoinGroup is checked when it is sent, as the broker may lack it too.
		s.checkLeast(p, "a static member", "membership.instance_id", wire.Pins{kmsg.SyncGroup: 3, kmsg.Heartbeat: 3, kmsg.LeaveGroup: 3, kmsg.OffsetCommit: 7})
	}
}

func (s *settings) checkLeast(p *schema.Problems, feature, setting string, versions wire.Pins) {
	for api, least := range versions {
		pin, pinned := s.dial.Pins[api]
		p.Check(!pinned || pin >= least, "api_versions", fmt.Sprintf("%s needs %s v%d or later; remove the pin, or remove %s", feature, api.Name(), least, setting))
	}
}
