package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/telemetry"
	"github.com/troupe-go/troupe/telemetry/dashboard"
	"github.com/troupe-go/troupe/telemetry/health"
)

const (
	encoreTick = 100 * time.Millisecond
	// In each cycle a poison order comes, holds its partition, and is released. These count ticks.
	encoreCycle, encorePoison, encoreRelease = 600, 100, 450
)

// serveDashboard serves the dashboard of a busy consumer on loopback, until ctx ends.
func (d *demo) serveDashboard(ctx context.Context, port uint16) error {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return fmt.Errorf("serving the dashboard (--port chooses another port): %w", err)
	}
	monitor := new(troupe.Monitor)
	server := &http.Server{Handler: dashboard.Handler(ctx, monitor, health.Options{}), ReadHeaderTimeout: 10 * time.Second}
	defer server.Close()
	go func() { _ = server.Serve(listener) }() // it ends with Close

	cfg := troupe.Config{Client: d.client, Monitor: monitor, Group: demoGroup, Topics: []string{demoTopic}, Logger: zap.NewNop()}
	member, err := troupe.Start(ctx, cfg, troupe.Each(func(_ context.Context, r troupe.Record) error {
		if r.Value == nil {
			panic("the order has no currency")
		}
		return nil
	}))
	if err != nil {
		return err
	}
	d.out.Printf("\nThe dashboard is at http://%s/ until you press Ctrl-C.", listener.Addr())
	d.out.Print("Each minute a poison order holds a partition, and is then released to the dead-letter topic.")
	clock := time.NewTicker(encoreTick)
	defer clock.Stop()
	for tick := 0; ; tick++ {
		select {
		case <-clock.C:
			if err := d.runTick(ctx, member, tick); err != nil && ctx.Err() == nil {
				return err
			}
		case <-member.Done():
			return member.Wait()
		}
	}
}

// runTick is one step of the dashboard's workload.
func (d *demo) runTick(ctx context.Context, member *troupe.Consumer, tick int) error {
	orders := make([]troupe.Message, 12+int(6*math.Sin(float64(tick)/40)))
	for i := range orders {
		orders[i] = troupe.Message{Key: fmt.Appendf(nil, "customer-%d", d.sent%97), Value: strconv.AppendInt(nil, int64(d.sent), 10)}
		d.sent++
	}
	var err error
	switch tick % encoreCycle {
	case encorePoison:
		orders[0].Value = nil
	case encoreRelease:
		for _, p := range member.Snapshot().Partitions {
			if p.State == telemetry.Held {
				err = errors.Join(err, member.Release(ctx, p.TopicPartition, p.Failure.Offset, troupe.DeadLetter))
			}
		}
	}
	_, unsent := d.client.SendSync(ctx, troupe.To(demoTopic), orders...)
	return errors.Join(err, unsent)
}
