package wire

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/kafka"
)

// Range is [kafka.VersionRange].
type Range = kafka.VersionRange

// implemented holds the versions whose fields Troupe's code fills and reads,
// which may be fewer than kmsg can encode.
var implemented = map[kmsg.Key]Range{
	kmsg.Produce:                {Min: 3, Max: 13},
	kmsg.Fetch:                  {Min: 4, Max: MaxFetchVersion},
	kmsg.ListOffsets:            {Min: 2, Max: 7},
	kmsg.Metadata:               {Min: 4, Max: 12},
	kmsg.OffsetCommit:           {Min: 2, Max: 9},
	kmsg.OffsetFetch:            {Min: 2, Max: 7},
	kmsg.FindCoordinator:        {Min: 1, Max: 3},
	kmsg.JoinGroup:              {Min: 1, Max: 9},
	kmsg.Heartbeat:              {Min: 0, Max: 4},
	kmsg.LeaveGroup:             {Min: 0, Max: 5},
	kmsg.SyncGroup:              {Min: 0, Max: 5},
	kmsg.DescribeGroups:         {Min: 0, Max: 5},
	kmsg.ListGroups:             {Min: 0, Max: 4},
	kmsg.DeleteGroups:           {Min: 0, Max: 2},
	kmsg.DescribeConfigs:        {Min: 0, Max: 4},
	kmsg.CreateTopics:           {Min: 1, Max: 7},
	kmsg.DeleteTopics:           {Min: 0, Max: 5},
	kmsg.CreatePartitions:       {Min: 0, Max: 3},
	kmsg.InitProducerID:         {Min: 0, Max: 5},
	kmsg.AddPartitionsToTxn:     {Min: 0, Max: 3},
	kmsg.AddOffsetsToTxn:        {Min: 0, Max: 4},
	kmsg.TxnOffsetCommit:        {Min: 0, Max: 5},
	kmsg.EndTxn:                 {Min: 0, Max: 5},
	kmsg.DescribeTransactions:   {Min: 0, Max: 0},
	kmsg.SASLHandshake:          {Min: 0, Max: 1},
	kmsg.SASLAuthenticate:       {Min: 0, Max: 2},
	kmsg.ConsumerGroupDescribe:  {Min: 0, Max: 1},
	kmsg.ApiVersions:            {Min: 0, Max: 3},
	kmsg.OffsetForLeaderEpoch:   {Min: 2, Max: 4},
	kmsg.ConsumerGroupHeartbeat: {Min: 0, Max: 1},

	kmsg.ShareGroupHeartbeat:       {Min: 1, Max: 1},
	kmsg.ShareFetch:                {Min: 2, Max: 2},
	kmsg.ShareAcknowledge:          {Min: 2, Max: 2},
	kmsg.DescribeShareGroupOffsets: {Min: 1, Max: 1},
	kmsg.AlterShareGroupOffsets:    {Min: 0, Max: 0},
	kmsg.ShareGroupDescribe:        {Min: 1, Max: 1},
	kmsg.IncrementalAlterConfigs:   {Min: 1, Max: 1},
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

// VersionError is [kafka.VersionError].
type VersionError = kafka.VersionError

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
		v.served.APIs[kmsg.Key(api.ApiKey)] = Range{Min: api.MinVersion, Max: api.MaxVersion}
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
	suitable := Range{Min: max(ours.Min, n.least), Max: min(ours.Max, cmp.Or(n.most, ours.Max))}
	pin, pinned := callers[key]
	if !pinned {
		pin, pinned = v.pins[key]
	}
	if pinned {
		ours = Range{Min: pin, Max: pin}
	}
	theirs, ok := v.served.APIs[key]
	if !ok {
		theirs = Range{Min: 0, Max: -1}
	}
	shared := Range{Min: max(ours.Min, theirs.Min), Max: min(ours.Max, theirs.Max)}
	if best := min(shared.Max, suitable.Max); best >= max(shared.Min, suitable.Min) {
		return best, nil
	}
	err := &VersionError{Addr: v.addr, API: key.Name(), Client: ours, Broker: theirs, Pinned: pinned}
	if shared.Min <= shared.Max {
		err.For, err.Suitable = cmp.Or(n.of, "this request, with this cluster's features and the other pins,"), suitable
	}
	return 0, err
}
