package mysql

import (
	"context"
	"log/slog"
	"regexp"

	"github.com/google/uuid"

	"braid/pkg/mysqldb"
)

const (
	// From this release an XA transaction is in the log before any query sees it, even after a crash.
	oldestVersion = 8_00_30
	// renamedVersion is the first with SHOW BINARY LOG STATUS.
	renamedVersion = 8_02_00
)

func (s *source) loadVersion(ctx context.Context) error {
	var version string
	var lowerCase int
	if err := eachRow(ctx, s.db, "SELECT @@version, @@lower_case_table_names", nil, &version, &lowerCase); err != nil {
		return err
	}
	if s.version, s.foldsNames = mysqldb.Release(version), lowerCase != 0; s.version < oldestVersion {
		return s.unsupported()
	}
	return nil
}

// variables are the server's settings that capture depends on, by name.
type variables map[string]string

func (s *source) variables(ctx context.Context) (variables, error) {
	var name, value string
	found := variables{}
	return found, eachRow(ctx, s.db, `SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'gtid_mode', 'binlog_format', 'binlog_row_image',
		'binlog_row_metadata', 'binlog_row_value_options', 'log_replica_updates', 'innodb_native_foreign_keys')`,
		func() { found[name] = value }, &name, &value)
}

// logsCascades reports whether the rows that a foreign key changes are in the log. Before 9.6 they never are.
func (v variables) logsCascades() bool { return v["innodb_native_foreign_keys"] == "OFF" }

// logStatus is where the log ends, and the databases that it is kept to or leaves out.
type logStatus struct {
	end           place
	only, ignored string
}

func (s *source) logStatus(ctx context.Context, db querier) (status logStatus, err error) {
	query := "SHOW BINARY LOG STATUS"
	if s.version < renamedVersion {
		query = "SHOW MASTER STATUS"
	}
	err = eachRow(ctx, db, query, nil, &status.end.file, &status.end.offset, &status.only, &status.ignored)
	return status, err
}

// isReplica reports whether the server is set to follow another.
func (s *source) isReplica(ctx context.Context) (is bool, err error) {
	err = eachRow(ctx, s.db, "SHOW REPLICA STATUS", func() { is = true })
	return is, err
}

// owner follows each transaction in gtid_owned.
var owner = regexp.MustCompile(`#\d+`)

// gtids reads gtid_executed, gtid_purged or gtid_owned. The last has the transactions that are being committed.
func gtids(ctx context.Context, db querier, variable string) (gtidSet, error) {
	var text string
	if err := eachRow(ctx, db, "SELECT @@GLOBAL."+variable, nil, &text); err != nil {
		return nil, err
	}
	return parseGTIDs(owner.ReplaceAllString(text, ""))
}

func serverID(ctx context.Context, db querier) (id uuid.UUID, err error) {
	var text string
	if err := eachRow(ctx, db, "SELECT @@server_uuid", nil, &text); err != nil {
		return id, err
	}
	return uuid.Parse(text)
}

// await reports whether queries see the transactions within a second.
func await(ctx context.Context, db querier, set gtidSet) (visible bool, err error) {
	err = eachRow(ctx, db, "SELECT WAIT_FOR_EXECUTED_GTID_SET("+mysqldb.Literal(set.String())+", 1) = 0", nil, &visible)
	return visible, err
}

// awaitStreamed returns once a connection sees every transaction that was streamed before the call.
// A commit is in the log before it is visible, and for long if it waits for a replica.
func (s *source) awaitStreamed(ctx context.Context, conn querier) error {
	streamed := s.streamed.Load()
	if streamed == nil {
		return nil
	}
	at, err := parsePosition(*streamed)
	for waited, visible := 0, false; err == nil && !visible; waited++ {
		if waited == 5 {
			slog.Info("waiting for a streamed transaction to become visible")
		}
		visible, err = await(ctx, conn, at.begun())
	}
	return err
}
