package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry/dashboard"
	"github.com/troupe-go/troupe/telemetry/health"
)

// process is a rig whose consumers share a monitor and a dashboard.
type process struct {
	*rig.Rig
	t      *testing.T
	cfg    troupe.Config
	server *httptest.Server
}

func newProcess(t *testing.T, partitions int) *process {
	return on(t, rig.New(t, realCluster(t), partitions))
}

func realCluster(t *testing.T) *testcluster.Cluster {
	c := testcluster.Real(t)
	t.Parallel()
	return c
}

func on(t *testing.T, r *rig.Rig) *process {
	p := &process{Rig: r, t: t, cfg: r.Config()}
	p.cfg.Monitor, p.cfg.Logger = new(troupe.Monitor), zap.NewNop()
	p.cfg.Failure.Backoff = troupe.Backoff{Min: 200 * time.Millisecond, Max: 500 * time.Millisecond}
	p.server = httptest.NewServer(dashboard.Handler(t.Context(), p.cfg.Monitor, health.Options{StallAfter: 2 * time.Second}))
	t.Cleanup(p.server.Close)
	return p
}

func (p *process) open() *tab { return open(p.t, p.server.URL+"/") }

// failing fails the records of one partition, or of every one, from an offset on.
func failing(partition int32, from int64, text string) troupe.Handler {
	return troupe.Each(func(_ context.Context, r troupe.Record) error {
		if (r.Partition == partition || partition == every) && r.Offset >= from {
			return errors.New(text)
		}
		return nil
	})
}

const every = -1

var accepting = troupe.Each(func(context.Context, troupe.Record) error { return nil })

func TestRedrawsKeepWhatIsBeingReadAndHideNothing(t *testing.T) {
	p := newProcess(t, 1)
	p.Feed(3)
	m := p.Start(p.cfg, failing(0, 1, strings.Repeat("while charging:\n", 500)+"the card has expired"))
	page := p.open()
	page.await(`/held.*at offset 1\b/s.test(text("#attention"))`)
	const errorTexts = `["#attention .text", "#rows .text", "#failures .text:last-child"].map(one)`
	page.await(errorTexts + `.every((e) => e.textContent.endsWith("the card has expired"))`)

	page.eval(`window.read = ` + errorTexts + `; read.forEach((e) => { e.scrollTop = 40 }); read[0].focus(); getSelection().selectAllChildren(all("#attention b")[1]);
		window.before = text("#rows .text")`)
	p.Feed(1)
	page.await(`text("#attention").includes("lag 3")`, `text("#rows .text") !== before`)
	page.expect(`read.slice(0, 2).every((e) => e.isConnected && e.scrollTop === 40)`, `document.activeElement === read[0]`, `String(getSelection()) === "1"`)

	rig.Is(t, m.Release(t.Context(), p.TP(0), 1, troupe.Skip), nil)
	page.await(`/held.*at offset 2\b/s.test(text("#attention"))`)
	page.eval(`getSelection().selectAllChildren(all("#attention b")[1])`)
	rig.Is(t, m.Release(t.Context(), p.TP(0), 2, troupe.Skip), nil)
	page.await(`/held.*at offset 3\b/s.test(text("#attention"))`)
	rig.Is(t, m.Release(t.Context(), p.TP(0), 3, troupe.Skip), nil)
	page.await(`one("#attention").hidden`, `all("#failures li").some((li) => /skipped.*at offsets 1, 2, 3/s.test(li.innerText))`)
}

func TestAMistypedTopicIsAtTheTopUntilItExists(t *testing.T) {
	p := newProcess(t, 1)
	missing := p.Name("ordrs")
	p.cfg.Topics = append(p.cfg.Topics, missing)
	p.Start(p.cfg, accepting)
	page := p.open()
	page.await(`text("#attention").includes("there is no topic ` + missing + `")`)
	page.expect(`text("#status") === "stalled"`, `actor("manager").innerText.includes("topic missing")`)
	p.CreateTopic(missing, 1)
	page.await(`one("#attention").hidden`)
}

// hanging blocks in every call until the test ends.
func hanging(t *testing.T, begun *rig.Log[int32]) troupe.Handler {
	return troupe.Each(func(_ context.Context, r troupe.Record) error {
		begun.Add(r.Partition)
		<-t.Context().Done()
		return nil
	})
}

func TestAMemberThatRunsJobsThroughARebalanceIsWorking(t *testing.T) {
	p := newProcess(t, 2)
	p.Feed(1)
	patient := httptest.NewServer(dashboard.Handler(t.Context(), p.cfg.Monitor, health.Options{StallAfter: time.Hour}))
	defer patient.Close()
	var begun rig.Log[int32]
	p.cfg.DrainTimeout = 5 * time.Minute
	p.Start(p.cfg, hanging(t, &begun))
	begun.WaitLen(t, 2)
	page := open(t, patient.URL+"/")
	other := p.cfg
	other.Monitor = nil
	p.Start(other, accepting)
	page.await(`text("#rows").includes("draining") && text("#tiles").includes("1 rebalancing")`)
	page.expect(`text("#status") === "working"`)
	rig.Equal(t, "the probes' status", health.Options{StallAfter: time.Hour}.Check(p.cfg.Monitor).Status, health.Working)
}

func TestAHoldComesBeforePausesAndALongNameFitsAlsoOnAPhone(t *testing.T) {
	p := newProcess(t, 5)
	p.Fill(p.Topic, 1, 1237)
	for _, name := range []string{"a", "b", strings.Repeat("c", 5000)} {
		cfg := p.cfg
		cfg.Group = name + p.Group
		m := p.Start(cfg, accepting)
		m.CatchUp()
		m.Pause()
	}
	p.Start(p.cfg, failing(0, 3, "boom"))
	page := p.open()
	page.await(`all(".problem").length === 4 && text(".problem .pill") === "held"`)
	page.expect(`one("#tiles").getBoundingClientRect().bottom < innerHeight`, `text("#rows tr").includes("1,234")`, `text("#tiles strong") === "1,234"`,
		`text("#failures time").includes(new Date().getFullYear())`)
	page.screenshot("desktop")

	// A canvas mixes a pill's background with what lies behind it.
	const leastContrast = `const canvas = new OffscreenCanvas(1, 1).getContext("2d");
		const luminance = (...layers) => {
			for (const color of layers) { canvas.fillStyle = color; canvas.fillRect(0, 0, 1, 1) }
			const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((v) => v / 255).map((v) => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
			return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
		};
		Math.min(...["header", ".card", ".problem"].flatMap((place) => ["idle", "working", "paused", "stalled", "failing"].map((status) => {
			const pill = one(place).appendChild(Object.assign(document.createElement("span"), { className: "pill " + status }));
			const style = getComputedStyle(pill), ratio = luminance(style.color) / luminance(getComputedStyle(one(place)).backgroundColor, style.backgroundColor);
			pill.remove();
			return Math.max(ratio, 1 / ratio);
		})))`
	for _, scheme := range []string{"dark", "light"} {
		page.do("Emulation.setEmulatedMedia", params{"features": []params{{"name": "prefers-color-scheme", "value": scheme}}})
		page.expect(leastContrast + " >= 4.5")
	}

	page.resize(360, 1500)
	page.await(`innerWidth === 360`)
	page.expect(`document.documentElement.scrollWidth <= 360`, `one(".scroll").scrollWidth <= one(".scroll").clientWidth`)
	page.screenshot("phone")

	page.eval(`one("#filter").value = "held"; one("#filter").dispatchEvent(new Event("input")); window.stale = true`)
	page.do("Page.reload", params{})
	page.await(`!window.stale && text("#count") === "1 partition"`)
	page.expect(`one("#filter").value === "held"`, `document.title === "Troupe: failing"`)
	p.server.Close()
	page.await(`document.title === "Troupe: not answering"`)
}

func TestTheTreeShowsHeldAndHungPartitionsAndALargeRebalanceItsCount(t *testing.T) {
	realCluster(t)
	p := on(t, rig.New(t, testcluster.StartFake(t, kfake.NumBrokers(1)), 200)) // which a real cluster would be slow to create
	p.Feed(1)
	m := p.Start(p.cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
		switch r.Partition {
		case 150:
			return errors.New("boom")
		case 170:
			<-t.Context().Done()
		}
		return nil
	}))
	page := p.open()
	shows := func(partition int32, status, label string) string {
		return fmt.Sprintf(`!!actor("%v").querySelector(".dot.%s") && actor("%[1]v").innerText.endsWith("%[3]s")`, p.TP(partition), status, label)
	}
	page.await(shows(150, "failing", "held"), shows(170, "stalled", "stalled"))
	page.expect(`text("#rebalances").includes("200 partitions")`, `text("#rebalances").includes("and 168 more")`)
	rig.Equal(t, "killed", m.Kill("consumer/committer"), true)
	page.await(`/1 restart.*\d{4}.*\d\d:\d\d:\d\d/s.test(actor("committer").innerText)`)
}
