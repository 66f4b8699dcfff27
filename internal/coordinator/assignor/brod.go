package assignor

import (
	"regexp"
	"strings"
)

// BrodPrefix starts the metadata of a commit that holds the next offset to
// read, in a group shared with brod.
const BrodPrefix = "+1/"

// oldBrodMetadata matches an Erlang node name followed by a local pid.
var oldBrodMetadata = regexp.MustCompile(`@.*[/| ]<0.[0-9]+.[0-9]+>$`)

// UpgradeOffset returns the next offset to read, given a commit that brod may
// have written: before 3.3.3 it committed the last offset processed. Adding 1
// wrongly loses a record, so call it only when roundrobin_v2 is configured.
// A negative offset, which means that nothing was committed, is unchanged.
func UpgradeOffset(offset int64, metadata string) int64 {
	if offset >= 0 && !strings.HasPrefix(metadata, BrodPrefix) && oldBrodMetadata.MatchString(metadata) {
		return offset + 1
	}
	return offset
}

// OldBrodProtocol is the protocol name of brod before 3.3.3. It is also that of Java's round-robin assignor.
const OldBrodProtocol = "roundrobin"

// brodMemberID matches the id that a broker gives brod, whose client id in a group is its Erlang node and pid.
var brodMemberID = regexp.MustCompile(`@.*/<0\.[0-9]+\.[0-9]+>-`)

// IsOldBrod reports whether a member of a group that runs protocol is brod before 3.3.3. Such a
// member takes a committed offset for the last one processed, and so skips the record at that offset.
func IsOldBrod(protocol, memberID string) bool {
	return protocol == OldBrodProtocol && brodMemberID.MatchString(memberID)
}
