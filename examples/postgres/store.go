package main

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/troupe-go/troupe"
)

// The records table has no unique key: the offsets alone keep duplicates out.
const schema = `
create table if not exists records (topic text, partition int, "offset" bigint, key bytea, value bytea);
create table if not exists offsets (
	grp text, topic text, partition int, next bigint not null, metadata text not null,
	primary key (grp, topic, partition))`

// store is one group's troupe.OffsetStore, and its handler.
type store struct {
	pool  *pgxpool.Pool
	group string
}

// insert writes a batch's rows and its next offset in one transaction.
func (s store) insert(ctx context.Context, b troupe.Batch) error {
	const partition = ` where grp = $1 and topic = $2 and partition = $3`
	// A retried or replayed record keeps its old offset, so it is checked against the position in its own topic.
	tp, shift := troupe.TopicPartition{Topic: b.Topic(), Partition: b.Partition()}, int64(0)
	if at, offset, ok := troupe.Requeued(ctx); ok {
		tp, shift = at, offset-b.FirstOffset()
	}
	err := pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		// The row exists, since Troupe saves a partition's start before it delivers anything. It may be ahead of the
		// batch: a commit's answer was lost, or an earlier owner's last transaction ended after Load.
		var next int64
		if err := tx.QueryRow(ctx, `select next from offsets`+partition+` for update`, s.group, tp.Topic, tp.Partition).Scan(&next); err != nil {
			return err
		}
		var rows [][]any
		for r := range b.All() {
			if r.Offset+shift >= next {
				rows = append(rows, []any{r.Topic, r.Partition, r.Offset, r.Key, r.Value})
			}
		}
		if _, err := tx.CopyFrom(ctx, pgx.Identifier{"records"}, []string{"topic", "partition", "offset", "key", "value"}, pgx.CopyFromRows(rows)); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `update offsets set next = $4`+partition, s.group, tp.Topic, tp.Partition, max(next, b.LastOffset()+shift+1))
		return err
	})
	if err != nil {
		return troupe.RetryAfter(0, err) // the table takes any record, so the database is at fault
	}
	return nil
}

// Load implements troupe.OffsetStore. Troupe ignores partitions that it did not ask for.
func (s store) Load(ctx context.Context, _ []troupe.TopicPartition) (map[troupe.TopicPartition]troupe.StoredOffset, error) {
	var tp troupe.TopicPartition
	var offset troupe.StoredOffset
	offsets := map[troupe.TopicPartition]troupe.StoredOffset{}
	rows, _ := s.pool.Query(ctx, `select topic, partition, next, metadata from offsets where grp = $1`, s.group) // ForEachRow reports the error
	_, err := pgx.ForEachRow(rows, []any{&tp.Topic, &tp.Partition, &offset.Next, &offset.Metadata}, func() error {
		offsets[tp] = offset
		return nil
	})
	return offsets, err
}

// Save implements troupe.OffsetStore. It never undoes what insert has stored meanwhile, unless it is told to rewind.
func (s store) Save(ctx context.Context, offsets map[troupe.TopicPartition]troupe.StoredOffset) error {
	for tp, offset := range offsets {
		if _, err := s.pool.Exec(ctx, `
			insert into offsets values ($1, $2, $3, $4, $5)
			on conflict (grp, topic, partition) do update
			set next = case when $6 then $4 else greatest(offsets.next, $4) end, metadata = $5`,
			s.group, tp.Topic, tp.Partition, offset.Next, offset.Metadata, offset.Rewind); err != nil {
			return err
		}
	}
	return nil
}
