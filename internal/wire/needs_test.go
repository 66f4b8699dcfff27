package wire_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/wire"
)

func TestAPinAboveWhatARequestAllowsIsAnError(t *testing.T) {
	reply := converse(t, wire.Call{Request: kmsg.Fetch.Request(), Ceiling: 12}, wire.Pins{kmsg.Fetch: 13}, servesEverything, nil)
	_ = rig.ErrorAs[*wire.VersionError](t, reply.Err, "Fetch is pinned to v13", "v4 to v12", "api_versions")
}
