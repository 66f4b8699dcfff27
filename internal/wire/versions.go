package wire

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Range is an inclusive span of API versions.
type Range struct{ Min, Max int16 }

func (r Range) String() string { return fmt.Sprintf("v%d to v%d", r.Min, r.Max) }

// Has reports whether version lies in the range.
func (r Range) Has(version int16) bool { return r.Min <= version && version <= r.Max }

// implemented holds the versions whose fields Troupe's code fills and reads,
// which may be fewer than kmsg can encode.
var implemented = map[kmsg.Key]Range{
	kmsg.Produce:                {3, 12},
	kmsg.Fetch:                  {4, MaxFetchVersion},
	kmsg.ListOffsets:            {2, 7},
	kmsg.Metadata:               {4, 12},
	kmsg.OffsetCommit:           {2, 9},
	kmsg.OffsetFetch:            {2, 7},
	kmsg.FindCoordinator:        {1, 3},
	kmsg.JoinGroup:              {1, 9},
	kmsg.Heartbeat:              {0, 4},
	kmsg.LeaveGroup:             {0, 5},
	kmsg.SyncGroup:              {0, 5},
	kmsg.DescribeGroups:         {0, 5},
	kmsg.ListGroups:             {0, 4},
	kmsg.DeleteGroups:           {0, 2},
	kmsg.DescribeConfigs:        {0, 4},
	kmsg.CreateTopics:           {1, 7},
	kmsg.DeleteTopics:           {0, 5},
	kmsg.CreatePartitions:       {0, 3},
	kmsg.InitProducerID:         {0, 5},
	kmsg.AddPartitionsToTxn:     {0, 3},
	kmsg.AddOffsetsToTxn:        {0, 4},
	kmsg.TxnOffsetCommit:        {0, 5},
	kmsg.EndTxn:                 {0, 5},
	kmsg.SASLHandshake:          {0, 1},
	kmsg.SASLAuthenticate:       {0, 2},
	kmsg.ConsumerGroupDescribe:  {0, 1},
	kmsg.ApiVersions:            {0, 3},
	kmsg.OffsetForLeaderEpoch:   {2, 4},
	kmsg.ConsumerGroupHeartbeat: {0, 1},
}

// floor lists the APIs that tell Kafka 0.11 from anything older. A broker that
// lacks one is refused when it is dialled.
var floor = []kmsg.Key{kmsg.Produce, kmsg.Fetch, kmsg.OffsetFetch, kmsg.Metadata}

// Implemented returns the versions that Troupe can speak, by API.
func Implemented() map[kmsg.Key]Range { return maps.Clone(implemented) }

// Pins fixes the version of some APIs.
type Pins map[kmsg.Key]int16

// Set pins the API of that name, written in any letter case and with or
// without underscores: "offset_commit" and "OffsetCommit" are the same.
func (p Pins) Set(api string, version int16) error {
	var names []string
	for key, ours := range implemented {
		if !strings.EqualFold(key.Name(), strings.ReplaceAll(api, "_", "")) {
			names = append(names, key.Name())
			continue
		}
		if !ours.Has(version) {
			return fmt.Errorf("%s v%d is not implemented; choose from %v", key.Name(), version, ours)
		}
		p[key] = version
		return nil
	}
	slices.Sort(names)
	return fmt.Errorf("no API is named %q; choose from %s", api, strings.Join(names, ", "))
}

type pinsKey struct{}

// WithPins returns a context whose requests use these versions, ahead of the
// configured and the negotiated ones.
func WithPins(ctx context.Context, pins Pins) context.Context {
	merged := Pins{}
	maps.Copy(merged, PinsOf(ctx))
	maps.Copy(merged, pins)
	return context.WithValue(ctx, pinsKey{}, merged)
}

// PinsOf returns the pins that ctx carries.
func PinsOf(ctx context.Context) Pins {
	pins, _ := ctx.Value(pinsKey{}).(Pins)
	return pins
}

// VersionError reports that a broker and Troupe share no version of an API, or
// that the broker lacks a pinned one.
type VersionError struct {
	Addr   string
	API    string
	Client Range // what Troupe could send; one version if Pinned
	Broker Range // Max is -1 if the broker does not serve the API
	Pinned bool
	// For, unless empty, is what narrowed the choice to Suitable: a setting, or the kind of request.
	For      string
	Suitable Range
}

func (e *VersionError) Error() string {
	serves := "does not serve it"
	if e.Broker.Max >= 0 {
		serves = "serves " + e.Broker.String()
	}
	switch {
	case e.For != "" && e.Pinned:
		return fmt.Sprintf("%s is pinned to v%d, but %s needs %v; change or remove the pin (api_versions)",
			e.API, e.Client.Min, e.For, e.Suitable)
	case e.For != "":
		return fmt.Sprintf("%s needs %s %v, but broker %s %s; do without it, or upgrade the broker",
			e.For, e.API, e.Suitable, e.Addr, serves)
	case e.Pinned:
		return fmt.Sprintf("%s is pinned to v%d, but broker %s %s; change or remove the pin (api_versions)",
			e.API, e.Client.Min, e.Addr, serves)
	}
	return fmt.Sprintf("Troupe speaks %s %v, but broker %s %s; this needs a newer broker (Kafka 0.11 at the least)",
		e.API, e.Client, e.Addr, serves)
}

// Served is what one broker said that it serves, when a socket to it was opened. It never changes.
type Served struct {
	APIs map[kmsg.Key]Range
	// Features holds the level of each of the cluster's finalized features, such as "transaction.version".
	Features map[string]int16
}

// VersionsQuery is a request that is never written: the socket answers it with Reply.Served.
type VersionsQuery struct{ kmsg.ApiVersionsRequest }

// versions chooses the version of each request on one socket.
type versions struct {
	addr   string
	served Served
	pins   Pins
}

func newVersions(addr string, resp *kmsg.ApiVersionsResponse, pins Pins) (versions, error) {
	v := versions{addr: addr, served: Served{make(map[kmsg.Key]Range, len(resp.ApiKeys)), map[string]int16{}}, pins: pins}
	for _, api := range resp.ApiKeys {
		v.served.APIs[kmsg.Key(api.ApiKey)] = Range{api.MinVersion, api.MaxVersion}
	}
	for _, feature := range resp.FinalizedFeatures {
		v.served.Features[feature.Name] = feature.MaxVersionLevel
	}
	for _, key := range slices.AppendSeq(slices.Clone(floor), maps.Keys(pins)) {
		if _, err := v.choose(key, nil, need{}); err != nil {
			return versions{}, err
		}
	}
	return v, nil
}

// choose picks the caller's pin, else the configured pin, else the highest
// version that both sides know and that meets the need. A pin that does not is an error.
func (v versions) choose(key kmsg.Key, callers Pins, n need) (int16, error) {
	ours := implemented[key]
	suitable := Range{max(ours.Min, n.least), min(ours.Max, cmp.Or(n.most, ours.Max))}
	pin, pinned := callers[key]
	if !pinned {
		pin, pinned = v.pins[key]
	}
	if pinned {
		ours = Range{pin, pin}
	}
	theirs, ok := v.served.APIs[key]
	if !ok {
		theirs = Range{0, -1}
	}
	shared := Range{max(ours.Min, theirs.Min), min(ours.Max, theirs.Max)}
	if best := min(shared.Max, suitable.Max); best >= max(shared.Min, suitable.Min) {
		return best, nil
	}
	err := &VersionError{Addr: v.addr, API: key.Name(), Client: ours, Broker: theirs, Pinned: pinned}
	if shared.Min <= shared.Max {
		err.For, err.Suitable = cmp.Or(n.of, "this request, with this cluster's features and the other pins,"), suitable
	}
	return 0, err
}
