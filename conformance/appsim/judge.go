//go:build unix

package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe/conformance/history"
)

// judge reads the topics back, and holds them and the histories against the guarantees.
func (s *simulation) judge(ctx context.Context) (*report, error) {
	r := &report{
		Client: s.client, Seed: s.seed, OwnCluster: s.cluster != nil, Seconds: int(time.Since(s.began).Seconds()),
		AdminCalls: s.adminCalls, Faults: s.tally.faults, Mishaps: s.tally.mishaps, Examples: s.tally.examples, Violations: s.tally.violations,
	}
	logs := make([]history.Log, len(s.groups))
	input, output := newLogAudit(s.writers), &outputAudit{}
	if err := s.witness.read(ctx, s.input, func(r *kgo.Record) {
		input.add(message{r.Partition, r.Key, r.Value})
		output.expect(r.Partition, r.Offset)
		digest := history.Digest(r.Key, r.Value)
		for i := range logs {
			logs[i].Add(s.input, r.Partition, r.Offset, nil, digest)
		}
	}); err != nil {
		return nil, err
	}
	if err := s.witness.read(ctx, s.output, func(r *kgo.Record) { output.add(r.Partition, r.Value) }); err != nil {
		return nil, err
	}
	r.Producers, r.Pipeline = input.finish(), output.report
	r.Producers.Acknowledged, r.Producers.UnderFaults = s.acknowledged.Load(), s.underFaults

	for i, g := range s.groups {
		checked, err := s.checkHistory(g, &logs[i])
		if err != nil {
			return nil, err
		}
		r.Groups = append(r.Groups, groupReport{
			Name: g.name, Deliveries: checked.Deliveries, Lost: checked.Lost, Duplicates: checked.Duplicates,
			OutOfOrder: checked.Broken[history.Order], Ownerships: checked.Ownerships, Broken: checked.Broken,
		})
		for _, v := range checked.Violations {
			r.Violations = append(r.Violations, "group "+g.name+": "+v.Error())
		}
	}
	r.conclude()
	return r, nil
}

func (s *simulation) checkHistory(g *group, log *history.Log) (history.Report, error) {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return history.Report{}, err
	}
	var files []io.Reader
	lives := map[string][]string{} // by seat
	for _, entry := range entries {
		name, isHistory := strings.CutSuffix(entry.Name(), historySuffix)
		if !isHistory || name != producersName && !strings.HasPrefix(name, g.name) {
			continue
		}
		file, err := os.Open(filepath.Join(s.dir, entry.Name()))
		if err != nil {
			return history.Report{}, err
		}
		defer file.Close()
		seat := strings.TrimRight(name, "0123456789")
		files, lives[seat] = append(files, file), append(lives[seat], name)
	}
	checker := history.NewChecker(log, history.Options{Grace: g.session + requestTimeout, Settle: g.settle(), FinishedOffsets: true})
	err = history.Merge(func(e history.Event) {
		if s.seats[e.Member] == nil {
			checker.Observe(e)
			return
		}
		for _, e.Member = range lives[e.Member] {
			checker.Observe(e)
		}
	}, files...)
	return checker.Report(), err
}
