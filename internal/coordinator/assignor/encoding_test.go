package assignor_test

import (
	"bytes"
	"encoding/hex"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/coordinator/assignor"
	"github.com/troupe-go/troupe/internal/rig"
)

// Fields in hex, laid out by Kafka's ConsumerProtocolSubscription schema.
const (
	topicA      = "00000001 0001 61"
	ownsA2      = "00000001 0001 61 00000001 00000002"
	null        = "ffffffff"
	generation7 = "00000007"
	rackR       = "0001 72"
	bareData    = "00000004" + generation7
	historyData = "00000013" + ownsA2 + generation7
)

func unhex(t failer, fields string) []byte {
	t.Helper()
	data, err := hex.DecodeString(strings.ReplaceAll(fields, " ", ""))
	if err != nil {
		t.Fatalf("%v", err)
	}
	return data
}

func decode(a assignor.Assignor, metadata []byte) ([]assignor.Member, error) {
	return assignor.Members(a, []kmsg.JoinGroupResponseMember{{MemberID: "x", ProtocolMetadata: metadata}})
}

func TestSubscriptionsHaveTheBytesThatOtherLeadersExpect(t *testing.T) {
	for name, want := range map[string]string{
		"cooperative-sticky": "0003" + topicA + bareData + ownsA2 + generation7 + rackR,
		"sticky":             "0003" + topicA + historyData + "00000000" + generation7 + rackR,
		"range":              "0000" + topicA + null,
		"roundrobin":         "0000" + topicA + null,
		"roundrobin_v2":      "0000" + topicA + null,
		"assign":             "0000" + topicA + null,
	} {
		got := join(builtin(t, name), []assignor.Member{{Topics: []string{"a", "a"}, Rack: "r", Owned: parts("a", 2), Generation: 7}})
		if !bytes.Equal(got[0].ProtocolMetadata, unhex(t, want)) {
			t.Errorf("%s: got %x, want %s", name, got[0].ProtocolMetadata, want)
		}
	}
}

func TestOnlyStickyAssignmentsCarryUserDataForSaramaToEcho(t *testing.T) {
	// The generation is given in the first group, and inferred in the second.
	for _, g := range []assignor.Group{
		{Generation: 7, Members: []assignor.Member{{ID: "x", Topics: []string{"a"}, Generation: -1}}},
		{Members: []assignor.Member{{ID: "x", Topics: []string{"a"}, Generation: 6}}},
	} {
		const a0 = "00000001 0001 61 00000001 00000000"
		g.Partitions = map[string]int32{"a": 1}
		for _, name := range assignor.Names() {
			want := "0000" + a0 + null
			switch name {
			case "sticky":
				want = "0000" + a0 + "00000013" + a0 + generation7
			case "assign": // KafkaEx 1.x cannot parse null
				want = "0000" + a0 + "00000000"
			}
			a := builtin(t, name)
			if got := lead(t, a, g, join(a, g.Members))[0].MemberAssignment; !bytes.Equal(got, unhex(t, want)) {
				t.Errorf("%s: got %x, want %s", name, got, want)
			}
		}
	}
}

var subscriptions = []struct {
	name, assignor, fields string
	want                   assignor.Member
}{
	{"v0", "range", "0000" + topicA + null, assignor.Member{Generation: -1}},
	{"v0 labelled v1", "range", "0001" + topicA + null, assignor.Member{Generation: -1}},
	{"v1 with a bare generation", "cooperative-sticky", "0001" + topicA + bareData + ownsA2, assignor.Member{Owned: parts("a", 2), Generation: 7}},
	{"v1 with sticky data", "cooperative-sticky", "0001" + topicA + historyData + ownsA2, assignor.Member{Owned: parts("a", 2), Generation: 7}},
	{"v1 that has lost its partitions", "cooperative-sticky", "0001" + topicA + historyData + "00000000", assignor.Member{Generation: 7}},
	{"v2", "cooperative-sticky", "0002" + topicA + bareData + ownsA2 + "00000008", assignor.Member{Owned: parts("a", 2), Generation: 8}},
	{"v3", "cooperative-sticky", "0003" + topicA + null + ownsA2 + generation7 + rackR, assignor.Member{Owned: parts("a", 2), Generation: 7, Rack: "r"}},
	{"v9", "cooperative-sticky", "0009" + topicA + null + ownsA2 + generation7 + rackR + "c0ffee", assignor.Member{Owned: parts("a", 2), Generation: 7, Rack: "r"}},
	{"sticky data v1", "sticky", "0000" + topicA + historyData, assignor.Member{Owned: parts("a", 2), Generation: 7}},
	{"sticky data v0", "sticky", "0000" + topicA + "0000000f" + ownsA2, assignor.Member{Owned: parts("a", 2), Generation: -1}},
	{"no sticky data", "sticky", "0000" + topicA + null, assignor.Member{Generation: -1}},
	{"foreign sticky data", "sticky", "0000" + topicA + "00000005 68656c6c6f", assignor.Member{Generation: -1}},
}

func TestMembersReadsEverySubscriptionVersion(t *testing.T) {
	for _, c := range subscriptions {
		data := unhex(t, c.fields)
		got, err := decode(builtin(t, c.assignor), data)
		clear(data) // the caller may reuse its buffer
		c.want.ID, c.want.Topics = "x", []string{"a"}
		if err != nil || !reflect.DeepEqual(got[0], c.want) {
			t.Errorf("%s: got %+v, %v; want %+v", c.name, got, err, c.want)
		}
	}
}

func TestUnreadableMetadataNamesTheMember(t *testing.T) {
	for _, fields := range []string{"", "ffff" + topicA + null, "0000 7fffffff", "0001" + topicA + null + topicA, "0003" + topicA + null} {
		if _, err := decode(builtin(t, "cooperative-sticky"), unhex(t, fields)); err == nil || !strings.Contains(err.Error(), `member "x"`) {
			t.Errorf("%s: got %v", fields, err)
		}
	}
}

func TestAssignmentReadsEmptyAndNewerData(t *testing.T) {
	if got, err := assignor.Assignment(nil); len(got) != 0 || err != nil {
		t.Errorf("empty data gave %v, %v", got, err)
	}
	got, err := assignor.Assignment(unhex(t, "0009"+topicA+"00000003 00000002 00000001 00000002"+null+"c0ffee"))
	if err != nil || !slices.Equal(got, parts("a", 1, 2)) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAssignmentRefusesCutDataAndNegativePartitions(t *testing.T) {
	for _, fields := range []string{"00", "0000" + topicA, "0000" + topicA + "00000001 ffffffff" + null} {
		if got, err := assignor.Assignment(unhex(t, fields)); err == nil {
			t.Errorf("%s: got %v", fields, got)
		}
	}
}

// Whatever metadata a member gets past Members, the group can still be led.
func FuzzMemberMetadata(f *testing.F) {
	for _, c := range subscriptions {
		f.Add(unhex(f, c.fields))
	}
	f.Fuzz(func(t *testing.T, metadata []byte) {
		for _, name := range assignor.Names() {
			a := builtin(t, name)
			var members []assignor.Member
			var err error
			rig.AllocatesAtMost(t, 4<<20+128*len(metadata), func() {
				_, _ = assignor.Assignment(metadata)
				members, err = decode(a, metadata)
			})
			if err != nil {
				continue
			}
			g := assignor.Group{Partitions: map[string]int32{"a": 3, "b": 2}}
			g.Members = []assignor.Member{members[0], {ID: "y", Topics: []string{"a"}, Owned: parts("a", 2), Generation: 7}}
			assignments, err := assignor.Lead(a, g)
			if err != nil {
				t.Fatal(err)
			}
			wantEachPartitionOnce(t, g, round(t, a, after(g, received(t, assignments))))
		}
	})
}
