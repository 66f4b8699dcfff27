package versions_test

import (
	"context"
	"encoding/binary"
	"maps"
	"net"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// A trial is one round on one server, with a topic of two partitions.
type trial struct {
	*rig.Rig
	server server
	cfg    troupe.Config
	ctx    context.Context
}

func newTrial(t *testing.T, s server, c *testcluster.Cluster, sent *tap, pins map[string]int16) *trial {
	ctx, cancel := context.WithTimeout(t.Context(), 2*rig.Patience)
	t.Cleanup(cancel)
	r := &trial{Rig: &rig.Rig{Cluster: c, T: t, Topic: c.Name("topic"), Group: c.Name("group"), Partitions: 2}, server: s, ctx: ctx}
	r.cfg = r.Config()
	r.cfg.APIVersions = map[string]int16{}
	maps.Copy(r.cfg.APIVersions, pins)
	r.cfg.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := c.Dial(ctx, network, addr)
		return &tapped{Conn: conn, tap: sent}, err
	}
	return r
}

// create makes the topic without Troupe, and with a stated number of replicas, as old releases demand.
func (r *trial) create() {
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: r.Topic, NumPartitions: int32(r.Partitions), ReplicationFactor: 1}}
	// The name is new, so the topic exists only if the request was sent twice.
	if code := request[*kmsg.CreateTopicsResponse](r.T, r.Client(), req).Topics[0].ErrorCode; kafka.Code(code) != kafka.TopicAlreadyExists {
		r.ok(wire.ErrorFor(code))
	}
	r.T.Cleanup(func() { r.DeleteTopic(r.Topic) })
	r.Ends(r.Topic)
}

func (r *trial) connect() *troupe.Client {
	r.T.Helper()
	client, err := troupe.Connect(r.ctx, r.cfg)
	r.ok(err)
	r.T.Cleanup(func() { r.ok(client.Close(context.Background())) })
	return client
}

func (r *trial) ok(err error) {
	r.T.Helper()
	rig.Is(r.T, err, nil)
}

// A tap notes the header of each request that is written to its sockets.
type tap struct{ rig.Log[header] }

type header struct {
	api     kmsg.Key
	version int16
}

func (t *tap) versions(api kmsg.Key) (versions []int16) {
	for _, h := range t.All() {
		if h.api == api {
			versions = append(versions, h.version)
		}
	}
	slices.Sort(versions)
	return slices.Compact(versions)
}

type tapped struct {
	net.Conn
	tap     *tap
	written []byte // since the end of the last whole frame
}

func (c *tapped) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.written = append(c.written, p[:n]...)
	for len(c.written) >= 8 {
		end := 4 + int(binary.BigEndian.Uint32(c.written))
		if end > len(c.written) {
			break
		}
		c.tap.Add(header{kmsg.Key(binary.BigEndian.Uint16(c.written[4:])), int16(binary.BigEndian.Uint16(c.written[6:]))})
		c.written = c.written[end:]
	}
	return n, err
}
