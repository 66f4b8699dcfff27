//go:build unix

package main

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
)

// asProgram makes the test binary run the program itself.
const asProgram = "TROUPE_EXAMPLE_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestEachRecordIsOneRowHoweverOftenTheProcessIsKilled(t *testing.T) {
	const partitions, kills, perRound = 4, 5, 5000
	r := rig.New(t, testcluster.New(t), partitions)
	url, db := startPostgres(t)
	_, err := db.Exec(t.Context(), schema)
	must(t, err)
	count := func(query string) (n int) {
		must(t, db.QueryRow(t.Context(), query).Scan(&n))
		return n
	}
	const rows = `select count(*) from records`
	start := func() *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-broker", r.Brokers()[0], "-topic", r.Topic, "-group", r.Group, "-database", url, "-instance", "only")
		cmd.Env, cmd.Stderr = append(os.Environ(), asProgram+"=1"), t.Output()
		must(t, cmd.Start())
		return cmd
	}

	interrupted := 0
	for round := 1; round <= kills; round++ {
		for range 5 {
			r.Feed(perRound / 5)
		}
		before, cmd := count(rows), start()
		rig.Eventually(t, "rows are being written", func() bool { return count(rows) > before })
		must(t, cmd.Process.Kill())
		_ = cmd.Wait()
		if count(rows) < round*partitions*perRound {
			interrupted++
		}
	}
	t.Logf("%d of %d kills left work unfinished", interrupted, kills)

	r.Feed(1)
	const total = partitions * (kills*perRound + 1)
	cmd := start()
	rig.Eventually(t, "the offsets reach the end", func() bool { return count(`select sum(next) from offsets`) == total })
	must(t, cmd.Process.Signal(syscall.SIGTERM))
	must(t, cmd.Wait())
	distinct := count(`select count(distinct (partition, "offset")) from records where value = (partition || '/' || "offset")::bytea`)
	if count(rows) != total || distinct != total {
		t.Fatalf("%d records gave %d rows, of which %d are distinct and right", total, count(rows), distinct)
	}
}
