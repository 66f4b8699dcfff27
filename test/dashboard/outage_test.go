package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry/health"
)

// network is a dialer that can cut some brokers off.
type network struct {
	rig.Sockets
	mu   sync.Mutex
	away func(addr string) bool
}

func (p *process) cuttable() *network {
	n := &network{Sockets: rig.Sockets{Through: p.Dial}}
	p.cfg.Dialer = func(ctx context.Context, kind, addr string) (net.Conn, error) {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.away != nil && n.away(addr) {
			return nil, errors.New("no route to host")
		}
		return n.Dial(ctx, kind, addr)
	}
	return n
}

func (n *network) cut(away func(addr string) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.away = away
	n.Cut()
}

func everyBroker(string) bool { return true }

func TestLagIsUnknownWhileTheBrokersAreCutOff(t *testing.T) {
	p := newProcess(t, 2)
	n := p.cuttable()
	p.Start(p.cfg, accepting).CatchUp()
	page := p.open()
	n.cut(everyBroker)
	p.Feed(250)
	page.await(`text("#attention").includes("no broker can be reached") && all("#rows [data-label=lag]").every((td) => td.innerText === "unknown")`)
	page.expect(`text("#status") === "stalled"`, `text("#tiles strong") === "unknown"`, `all("#rows .pill").map((p) => p.innerText).join() === "stalled,stalled"`,
		`all(".actor").filter((a) => a.innerText.startsWith("connection")).every((a) => a.querySelector(".dot.failing"))`)
	page.screenshot("outage")
	n.cut(nil)
	page.await(`one("#attention").hidden && text("#tiles strong") === "0" && text("#rows [data-label=position]") === "250"`)
}

func TestOnlyThePartitionsOfALeaderThatIsAwayHaveAnUnknownLag(t *testing.T) {
	c := realCluster(t)
	if len(c.Brokers()) == 1 {
		c = testcluster.StartFake(t)
	}
	p := on(t, rig.New(t, c, 24))
	n := p.cuttable()
	var err error
	p.cfg.Client, err = troupe.Connect(t.Context(), p.cfg)
	rig.Is(t, err, nil)
	t.Cleanup(func() { n.cut(nil); _ = p.cfg.Client.Close(context.Background()) })
	p.Start(p.cfg, accepting).CatchUp()
	view, err := p.cfg.Client.Metadata(t.Context(), p.Topic)
	rig.Is(t, err, nil)
	partitions := view.Topics[p.Topic].Partitions
	away := view.Brokers[partitions[0].Leader]
	var led []string
	for i, partition := range partitions {
		if partition.Leader == away.ID {
			led = append(led, p.TP(int32(i)).String())
		}
	}
	page := p.open()
	n.cut(func(addr string) bool { return addr == away.Addr })
	page.await(fmt.Sprintf(`all("#rows tr").filter((tr) => tr.innerText.includes("unknown")).map((tr) => tr.cells[0].innerText).join() === %q`, strings.Join(led, ",")),
		fmt.Sprintf(`text("#attention").includes("these brokers cannot be reached: %s")`, away.Addr),
		fmt.Sprintf(`all(".actor:has(.dot.failing)").map((a) => a.children[1].innerText).join() === "connection %s"`, away.Addr))
	n.cut(nil)
	page.await(`one("#attention").hidden`)
}

func TestAnIdleClientNoticesALinkThatHasGoneSilent(t *testing.T) {
	p := newProcess(t, 1)
	n := p.cuttable()
	client, err := troupe.Connect(t.Context(), p.cfg)
	rig.Is(t, err, nil)
	defer client.Close(t.Context())
	page := p.open()
	page.expect(`text("#status") === "idle"`)
	n.mu.Lock()
	n.away = everyBroker
	for _, socket := range slices.Clone(n.All()) {
		socket.Silent.Store(true)
	}
	n.mu.Unlock()
	page.await(`text("#status") === "stalled" && text("#attention").includes("no broker can be reached")`)
	answer := httptest.NewRecorder()
	health.Liveness(p.cfg.Monitor, health.Options{}).ServeHTTP(answer, httptest.NewRequest("GET", "/livez", nil))
	rig.Equal(t, answer.Body.String(), strings.HasPrefix(answer.Body.String(), `{"status":"stalled","live":true`), true)
	n.cut(nil)
	page.await(`text("#status") === "idle"`)
}
