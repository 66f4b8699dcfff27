//go:build unix

package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/troupe-go/troupe/internal/rig"
)

// startPostgres runs a server on loopback until the test ends.
func startPostgres(t *testing.T) (url string, conn *pgx.Conn) {
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(installed) == 0 {
		t.Fatal("this test needs Debian's postgresql package")
	}
	dir, err := os.MkdirTemp("", "troupe-postgres-") // another user could not reach into t.TempDir
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	owner := unprivileged(t, dir)
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(filepath.Dir(installed[0]), name), args...)
		cmd.Dir, cmd.Stderr, cmd.SysProcAttr = dir, t.Output(), owner
		return cmd
	}
	must(t, command("initdb", "-D", dir, "-U", "test", "-A", "trust", "--no-sync", "--no-locale").Run())

	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	port := strconv.Itoa(free.Addr().(*net.TCPAddr).Port)
	must(t, free.Close())
	server := command("postgres", "-D", dir, "-h", "127.0.0.1", "-p", port, "-k", dir, "-F")
	must(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Signal(syscall.SIGINT)
		_ = server.Wait()
	})
	url = fmt.Sprintf("postgres://test@127.0.0.1:%s/postgres?sslmode=disable", port)
	rig.Eventually(t, "PostgreSQL takes connections", func() bool {
		conn, err = pgx.Connect(t.Context(), url)
		return err == nil
	})
	return url, conn
}

// unprivileged gives dir to the user that the server runs as, since it refuses to run as root.
func unprivileged(t *testing.T, dir string) *syscall.SysProcAttr {
	if os.Geteuid() != 0 {
		return nil
	}
	account, err := user.Lookup("postgres")
	must(t, err)
	var id syscall.Credential
	_, err = fmt.Sscan(account.Uid+" "+account.Gid, &id.Uid, &id.Gid)
	must(t, err)
	must(t, os.Chown(dir, int(id.Uid), int(id.Gid)))
	return &syscall.SysProcAttr{Credential: &id}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
