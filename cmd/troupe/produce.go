package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/troupe-go/troupe"
)

// maxLine has room for a record of the default producer.max_record_bytes, with every byte escaped for JSON.
const maxLine = 64 * troupe.MiB

type produceFlags struct {
	key           []byte
	separator     separator
	headers       []troupe.Header
	partition     *int32
	keepPartition bool
}

func produceCommand(g *globals) *cobra.Command {
	var f produceFlags
	var key string
	var headers []string
	var partition int32
	cmd := &cobra.Command{
		Use:   "produce TOPIC",
		Short: "Send each line of standard input as a record",
		Long: `Send each line of standard input as a record, and wait until all are acknowledged.
Lines may end in LF or CRLF. Blank lines, and a byte order mark, are left out.

With --json, each line is an object such as 'consume --json' writes. That form
carries keys, headers, timestamps, nulls, newlines and binary data unchanged:
  {"key":"k","value":"v","headers":[{"key":"h","value_base64":"/w=="}]}

It stops reading at the first line that fails, and says what was written.`,
		Example: `  echo hello | troupe produce orders
  troupe produce orders --key-separator '\t' --header source=import < orders.tsv
  troupe consume orders --exit --json | troupe produce orders-copy --json`,
		Args:              needs("topic"),
		ValidArgsFunction: g.completing(topicNames),
	}
	flags := cmd.Flags()
	flags.StringVarP(&key, "key", "k", "", "give every record this `key`")
	flags.VarP(&f.separator, "key-separator", "K", `take the key from before the first of these in each line; \t is a tab`)
	flags.StringArrayVarP(&headers, "header", "H", nil, "add this header, as `name=value`, to every record; may be repeated")
	flags.Int32VarP(&partition, "partition", "p", 0, "send to this partition `number` (default: by the key)")
	flags.BoolVar(&f.keepPartition, "keep-partition", false, "with --json, send to the partition that each line names")
	cmd.MarkFlagsMutuallyExclusive("key", "key-separator")
	cmd.MarkFlagsMutuallyExclusive("partition", "keep-partition")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if flags.Changed("key") {
			f.key = []byte(key)
		}
		if flags.Changed("partition") {
			f.partition = &partition
		}
		for i, header := range headers {
			name, value, ok := strings.Cut(header, "=")
			if !ok {
				return usagef("--header number %d has no '='; write name=value", i+1)
			}
			f.headers = append(f.headers, troupe.Header{Key: name, Value: []byte(value)})
		}
		if g.json && (f.key != nil || f.separator != "") {
			return usagef("with --json each line has its own key; leave out --key and --key-separator")
		} else if f.keepPartition && !g.json {
			return usagef("--keep-partition needs --json, since only such lines name a partition")
		}
		return nil
	}
	cmd.RunE = g.connected(func(ctx context.Context, s *session, args []string) error {
		return f.run(ctx, s, args[0], cmd.InOrStdin())
	})
	return cmd
}

func (f *produceFlags) run(ctx context.Context, s *session, topic string, stdin io.Reader) error {
	var numbers []int32
	if f.partition != nil {
		numbers = append(numbers, *f.partition)
	}
	if _, err := s.partitionsOf(ctx, []string{topic}, numbers); err != nil {
		return err
	}
	t := &tally{Topic: topic}
	var pending sync.WaitGroup
	f.send(ctx, s, stdin, t, &pending)
	if s.Flush(ctx) != nil {
		s.close()
	}
	pending.Wait()

	err := cmp.Or(t.err, context.Cause(ctx))
	if s.json {
		return cmp.Or(partial(t.Written, err), s.result(t, ""))
	}
	s.notef("%s", t.summary())
	return partial(t.Written, err)
}

// send returns at the end of the input, at the first failure, or when ctx ends.
func (f *produceFlags) send(ctx context.Context, s *session, stdin io.Reader, t *tally, pending *sync.WaitGroup) {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	limit := max(maxLine, 8*s.app.Producer.MaxRecordBytes)
	lines := scanLines(reading, stdin, int(limit))
	at := place{line: 1}
	// After a failed read the scanner still yields what it has, which may be half a line.
	for ; lines.Scan() && lines.Err() == nil && reading.Err() == nil; at.line++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			t.Blank++
			continue
		}
		to, m, err := f.parse(t.Topic, lines.Bytes(), s.json)
		if err != nil {
			t.add(at, err)
			return
		}
		own, sent := at, s.Send(ctx, to, m)
		at.records++
		select {
		case <-sent.Done(): // a record that is refused outright must let no later one by
			if _, err := sent.Wait(ctx); err != nil {
				stop()
			}
		default:
		}
		pending.Add(1)
		sent.OnDone(func(_ troupe.Metadata, err error) {
			defer pending.Done()
			t.add(own, err)
			if err != nil {
				stop()
			}
		})
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		t.add(at, fmt.Errorf("it is longer than %d MiB, far above producer.max_record_bytes", limit/troupe.MiB))
	} else if err != nil && reading.Err() == nil {
		t.add(at, fmt.Errorf("reading the input: %w", err))
	}
}

func (f *produceFlags) parse(topic string, line []byte, isJSON bool) (to troupe.Target, m troupe.Message, err error) {
	// It may end a line, or belong to the value.
	if bytes.IndexByte(line, '\r') >= 0 {
		return to, m, errors.New(`it has a carriage return inside; if that ends lines, pipe the input through tr '\r' '\n', and if it is data, write \r in --json`)
	}
	m, partition := troupe.Message{Key: f.key, Value: line}, f.partition
	if isJSON {
		var own *int32
		m, own, err = parseRecord(line)
		if err != nil {
			return to, m, err
		}
		if f.keepPartition && own == nil {
			return to, m, errors.New(`it has no "partition", which --keep-partition needs`)
		} else if f.keepPartition {
			partition = own
		}
	} else if f.separator != "" {
		var found bool
		m.Key, m.Value, found = bytes.Cut(line, []byte(f.separator))
		if !found {
			return to, m, fmt.Errorf("it has no key separator %q; start the line with one to send no key", f.separator)
		} else if len(m.Key) == 0 {
			m.Key = nil
		}
	}
	if len(f.headers) > 0 {
		m.Headers = m.Headers.With(f.headers...)
	}
	to = troupe.To(topic)
	if partition != nil {
		to = to.Partition(*partition)
	}
	return to, m, nil
}
