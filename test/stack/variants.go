package stack

import (
	"context"
	"os"
	"path/filepath"
	"strings"
)

// KafkaBehind returns the stack's broker, set to send its clients to a proxy's address.
func (s *Stack) KafkaBehind(proxy string) *Process {
	p := s.Process(Kafka)
	p.argv = append(p.argv, "--override", "advertised.listeners=PLAINTEXT://"+proxy)
	return p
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
