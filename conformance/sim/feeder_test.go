package sim_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/conformance/history"
)

// poisonMark ends the value of a record that handlers always fail on.
const poisonMark = '!'

// feeder writes the input during the storm, through a client of Troupe's on a link of its own. Each value begins with
// a number that rises.
type feeder struct {
	w             *world
	link          *link
	dice, padding *dice
	client        *troupe.Client
	sent          int
	done          atomic.Bool
}

// letter is a record on its way.
type letter struct {
	troupe.Future
	digest uint32
}

func (w *world) startFeeder() *feeder {
	f := &feeder{w: w, dice: newDice(w.seed, 2), padding: newDice(w.seed, paddingStream), link: &link{w: w, name: "feeder", dice: newDice(w.seed, 3)}}
	cfg := w.clientConfig(w.Brokers(), f.link)
	if w.Aborts {
		cfg.Producer.TransactionalID = "feeder"
	}
	var err error
	if f.client, err = troupe.Connect(context.Background(), cfg); err != nil {
		w.t.Fatal(err)
	}
	w.busy.Go(f.run)
	return f
}

func (f *feeder) run() {
	defer f.done.Store(true)
	ctx := context.Background()
	for more := true; more; more = sleep(f.w.storming, f.dice.upTo(1200*time.Millisecond*(f.w.duration()/storm))) {
		if !f.w.Aborts {
			letters := f.burst(func(to troupe.Target, m troupe.Message) troupe.Future { return f.client.Send(ctx, to, m) })
			f.w.busy.Go(func() { f.acknowledge(letters) })
			continue
		}
		var letters []letter
		err := f.client.Transact(ctx, func(txn *troupe.Transaction) error {
			letters = f.burst(func(to troupe.Target, m troupe.Message) troupe.Future { return txn.Send(ctx, to, m) })
			if err := f.client.Flush(ctx); err != nil || !f.dice.oneIn(3) {
				return err
			}
			return errPlanned
		})
		if err == nil {
			f.acknowledge(letters)
		} else if !errors.Is(err, errPlanned) {
			f.failed(err)
		}
	}
	f.failed(f.client.Close(ctx))
}

func (f *feeder) burst(send func(troupe.Target, troupe.Message) troupe.Future) (letters []letter) {
	for range 1 + f.dice.n(20) {
		f.sent++
		m := troupe.Message{Key: []byte{inputKeys[f.dice.n(len(inputKeys))]}, Value: fmt.Appendf(nil, "%06d", f.sent)}
		if f.w.Tight && !f.w.besieged() {
			m.Value = append(m.Value, make([]byte, f.padding.n(pick(f.padding, 1<<10, 10<<10, 100<<10)))...)
		}
		if f.dice.oneIn(40) {
			m.Value = append(m.Value, poisonMark)
		}
		partition := int32(f.dice.n(f.w.Partitions))
		if f.w.keyed() {
			m.Key = append(m.Key, byte('0'+partition))
		}
		if f.w.Joined && f.dice.oneIn(3) {
			send(troupe.To(joined).Partition(partition), m) // the history follows only the input
			continue
		}
		letters = append(letters, letter{send(troupe.To(input).Partition(partition), m), history.Digest(m.Key, m.Value)})
	}
	return letters
}

func (f *feeder) acknowledge(letters []letter) {
	for _, l := range letters {
		meta, err := l.Wait(context.Background())
		if err != nil {
			f.failed(err)
			continue
		}
		e := history.Event{Kind: history.Produced, Topic: input, Partition: meta.Partition}
		e.Add(meta.Offset, l.digest)
		f.w.write(e)
	}
}

// failed accepts an error only where the network or the brokers may have caused it.
func (f *feeder) failed(err error) {
	if err == nil {
		return
	}
	f.w.remark("feeder", err.Error)
	if !f.w.Network && !f.w.Moves {
		f.w.complain("the producer failed: %v", err)
	}
}
