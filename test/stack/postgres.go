package stack

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"
)

const (
	postgresDatabase = "central_store"
	nobody           = 65534
)

func (s *Stack) postgres() *Process {
	var user *syscall.Credential
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root
		user = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	argv := []string{s.tool("postgres"), "-D", filepath.Join(s.postgresHome(), "cluster"), "-p", strconv.Itoa(s.Ports[Postgres])}
	for _, setting := range []string{
		"listen_addresses=127.0.0.1", "unix_socket_directories=", "wal_level=logical", "timezone=UTC",
		"max_replication_slots=200", "max_wal_senders=200", "max_connections=500",
		"shared_buffers=256MB", "max_wal_size=4GB", "dynamic_shared_memory_type=mmap",
	} {
		argv = append(argv, "-c", setting)
	}
	return &Process{
		argv:       argv,
		user:       user,
		stopSignal: syscall.SIGINT, // SIGTERM would wait for every client to leave
		ports:      []int{s.Ports[Postgres]},
		prepare:    func(ctx context.Context) error { return s.initPostgres(ctx, user) },
		ready:      s.ensurePostgresDatabase,
	}
}

// postgresHome is PostgreSQL's data folder, by a path that its user can follow.
func (s *Stack) postgresHome() string {
	if outside, err := os.Readlink(s.dataDir(Postgres)); err == nil {
		return outside
	}
	return s.dataDir(Postgres)
}

// placePostgresHome links the data folder to one that "nobody" can reach, when a
// root user's stack is in a private place such as root's home.
func (s *Stack) placePostgresHome() error {
	link := s.dataDir(Postgres)
	if os.Geteuid() != 0 || exists(link) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(link), 0o755); err != nil {
		return err
	}
	_ = os.Remove(link) // a link whose folder was cleaned away
	if openToAll(filepath.Dir(link)) {
		return nil
	}
	outside, err := os.MkdirTemp("/var/tmp", "braid-postgres-")
	if err != nil {
		return err
	}
	return os.Symlink(outside, link)
}

func openToAll(dir string) bool {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return false
	}
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err != nil || info.Mode()&0o001 == 0 {
			return false
		}
	}
	return true
}

func (s *Stack) initPostgres(ctx context.Context, user *syscall.Credential) error {
	home := s.postgresHome()
	cluster, passwordFile := filepath.Join(home, "cluster"), filepath.Join(home, "password")
	if exists(cluster) {
		return nil
	}
	if err := os.MkdirAll(home, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(passwordFile, []byte(s.Password), 0o600); err != nil {
		return err
	}
	defer os.Remove(passwordFile)
	if user != nil {
		if !openToAll(s.tools) {
			return fmt.Errorf("root runs PostgreSQL as the user nobody, who cannot enter %s: set BRAID_CACHE to a folder that every user can read", s.tools)
		}
		for _, path := range []string{home, passwordFile} {
			if err := os.Chown(path, nobody, nobody); err != nil {
				return err
			}
		}
	}
	// Built under another name, so that an interrupted start leaves no half cluster.
	draft := cluster + ".new"
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	err := runOnce(ctx, user, s.tool("initdb"), "--pgdata", draft, "--username", "postgres", "--pwfile", passwordFile,
		"--auth", "scram-sha-256", "--encoding", "UTF8", "--locale", "C", "--locale-provider", "builtin", "--builtin-locale", "C.UTF-8", "--no-sync")
	if err != nil {
		return err
	}
	return os.Rename(draft, cluster)
}

func (s *Stack) postgresURL(database string) string {
	return fmt.Sprintf("postgres://postgres:%s@%s/%s", s.Password, s.addr(Postgres), database)
}

func (s *Stack) ensurePostgresDatabase(ctx context.Context) error {
	conn, err := pgx.Connect(ctx, s.postgresURL("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	var found bool
	err = conn.QueryRow(ctx, "SELECT count(*) > 0 FROM pg_database WHERE datname = $1", postgresDatabase).Scan(&found)
	if err == nil && !found {
		_, err = conn.Exec(context.WithoutCancel(ctx), "CREATE DATABASE "+postgresDatabase)
	}
	return err
}

// CopyPostgres gives this new stack a base backup of another's PostgreSQL, which
// then starts as its standby, on the physical slot "standby". Settings are NAME=value.
func (s *Stack) CopyPostgres(ctx context.Context, primary *Stack, settings ...string) error {
	s.Password = primary.Password
	if err := s.save(); err != nil {
		return err
	}
	home, user := s.postgresHome(), s.postgres().user
	if err := os.MkdirAll(home, 0o700); err != nil {
		return err
	}
	if user != nil {
		if err := os.Chown(home, nobody, nobody); err != nil {
			return err
		}
	}
	cluster := filepath.Join(home, "cluster")
	err := runOnce(ctx, user, s.tool("pg_basebackup"), "--dbname", primary.postgresURL("postgres"), "--pgdata", cluster,
		"--write-recovery-conf", "--create-slot", "--slot", "standby", "--checkpoint", "fast", "--no-sync")
	if err != nil {
		return err
	}
	config, err := os.OpenFile(filepath.Join(cluster, "postgresql.auto.conf"), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer config.Close()
	_, err = config.WriteString(strings.Join(settings, "\n") + "\n")
	return err
}
