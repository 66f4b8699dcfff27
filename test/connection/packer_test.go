package connection_test

import (
	"errors"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
)

func TestAPanicInCompressionFailsOneBatch(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		cluster, _ := startCluster(t, r.Brokers(), r.Dial)
		p := producer.New(producer.Config{
			Cluster: cluster, Bus: events.NewBus(zap.NewNop()), Acks: producer.AllReplicas,
			Codec:     wire.Zstd + 1, // there is none, so packing panics
			BatchSize: 1 << 20, MaxRecordBytes: 1 << 20, MaxRequestBytes: 1 << 20, BufferLimit: 4 << 20,
			DeliveryTimeout: time.Minute, RequestTimeout: time.Minute, MetadataInterval: time.Minute,
		})
		tree := supervisor.Start(supervisor.NewSystem(nil), supervisor.New("client", supervisor.OneForOne, p.Child(supervisor.Policy{})), nil)
		defer func() {
			tree.Stop()
			<-tree.Done()
			p.Finish(errors.New("the test is over"))
		}()
		to, large := producer.To(r.Topic).Partition(0), kafka.Message{Value: make([]byte, 100<<10)}
		if _, err := p.SendSync(t.Context(), to, large); !errors.As(err, new(*supervisor.PanicError)) {
			t.Errorf("got %v, want the panic", err)
		}
		if _, err := p.SendSync(t.Context(), to.Compression("lz4"), large); err != nil {
			t.Errorf("the next batch failed: %v", err)
		}
	})
}
