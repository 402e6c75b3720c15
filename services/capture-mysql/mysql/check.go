package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"braid/pkg/capture"
	"braid/pkg/mysqldb"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
)

const (
	codeServer    = "mysql.server"
	codePrivilege = "mysql.privilege"
)

// SetUp only confirms the prerequisites.
func (s *source) SetUp(ctx context.Context) error {
	report, err := s.Check(ctx)
	if err != nil {
		return err
	}
	return report.Problems.Err()
}

// Check implements capture.Source.
func (s *source) Check(ctx context.Context) (report capture.Report, err error) {
	settings, err := s.variables(ctx)
	if err != nil {
		return report, err
	}
	var user string
	if err := eachRow(ctx, s.db, "SELECT CURRENT_USER()", nil, &user); err != nil {
		return report, err
	}
	at := max(strings.LastIndexByte(user, '@'), 0)
	account := mysqldb.Quote(user[:at]) + "@" + mysqldb.Quote(strings.TrimPrefix(user[at:], "@"))
	report.Problems = settingProblems(settings)
	for _, check := range []func() (problem.List, error){
		func() (problem.List, error) { return s.readerProblems(ctx, account) },
		func() (problem.List, error) { return s.filterProblems(ctx, settings, account) },
		func() (problem.List, error) { return s.tableProblems(ctx, account) },
		func() (problem.List, error) { return s.cascadeProblems(ctx, settings) },
	} {
		found, err := check()
		if err != nil {
			return report, err
		}
		report.Problems = append(report.Problems, found...)
	}
	return report, nil
}

func settingProblems(v variables) (list problem.List) {
	if v["log_bin"] != "ON" {
		list = append(list, problem.New(codeServer, "the binary log is off").WithFix("remove skip-log-bin from the server's options, and restart it"))
	}
	// The mode moves one step at a time.
	if modes := []string{"OFF", "OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"}; v["gtid_mode"] != "ON" {
		fix := "SET PERSIST enforce_gtid_consistency = ON;"
		for _, mode := range modes[slices.Index(modes, v["gtid_mode"])+1:] {
			fix += " SET PERSIST gtid_mode = " + mode + ";"
		}
		list = append(list, problem.New(codeServer, "gtid_mode is %s; if the server has replicas, take each step on all of them before the next", v["gtid_mode"]).WithFix("%s", fix))
	}
	for _, want := range [][2]string{{"binlog_format", "ROW"}, {"binlog_row_image", "FULL"}, {"binlog_row_metadata", "FULL"}, {"binlog_row_value_options", ""}} {
		if name, value := want[0], want[1]; v[name] != value {
			list = append(list, problem.New(codeServer, "%s is %s", name, v[name]).WithFix("SET PERSIST %s = '%s';", name, value))
		}
	}
	return list
}

// readerProblems tries to read the log, since a privilege may come from a role.
func (s *source) readerProblems(ctx context.Context, account string) (problem.List, error) {
	log, err := s.dumpFrom(ctx, place{offset: firstEvent})
	if err != nil {
		return nil, err
	}
	defer log.close()
	defer context.AfterFunc(ctx, log.close)()
	switch _, err := log.next(); mysqldb.Number(err) {
	case privilegeDenied:
		return problem.List{problem.New(codePrivilege, "the user may not read the binary log").WithFix("GRANT REPLICATION SLAVE ON *.* TO %s;", account)}, nil
	case unreadableLog: // it is off, which is reported with the settings
		return nil, nil
	default:
		return nil, err
	}
}

// filterProblems says what the server keeps out of its log.
func (s *source) filterProblems(ctx context.Context, settings variables, account string) (list problem.List, err error) {
	status, err := s.logStatus(ctx, s.db)
	if mysqldb.Number(err) == privilegeDenied {
		return problem.List{problem.New(codePrivilege, "the user may not see where the binary log ends").WithFix("GRANT REPLICATION CLIENT ON *.* TO %s;", account)}, nil
	} else if err != nil {
		return nil, err
	}
	// Such a filter judges DDL by the connection's database, so it can hide a TRUNCATE of any table.
	if status.only+status.ignored != "" {
		list = append(list, problem.New(codeServer, "the binary log leaves out some databases, and with them the DDL that is run from those").
			WithFix("remove binlog-do-db and binlog-ignore-db from the server's options, and restart it"))
	}
	replica, err := s.isReplica(ctx)
	if replica && settings["log_replica_updates"] != "ON" {
		list = append(list, problem.New(codeServer, "the server is a replica that does not log what it applies").
			WithFix("SET PERSIST_ONLY log_replica_updates = ON; and restart the server"))
	}
	return list, err
}

func (s *source) tableProblems(ctx context.Context, account string) (list problem.List, err error) {
	tables, err := s.loadTables(ctx, s.TableNames())
	if err != nil {
		return nil, err
	}
	for _, t := range s.Source.Tables {
		name := quoteTable(capture.NameOf(t))
		found := tables[capture.NameOf(t)]
		if found == nil {
			list = append(list, problem.New("mysql.table", "table %s does not exist, or the user has no privilege on it", t).
				WithFix("correct its name, or: GRANT SELECT ON %s TO %s;", name, account))
			continue
		}
		list = append(list, found.problems(t)...)
		// With a grant on some columns, the catalog would hide the key or the foreign keys.
		switch err := eachRow(ctx, s.db, "SELECT * FROM "+name+" LIMIT 0", nil); mysqldb.Number(err) {
		case tableDenied, columnDenied:
			list = append(list, problem.New(codePrivilege, "the user may not read all of %s", t).WithFix("GRANT SELECT ON %s TO %s;", name, account))
		default:
			if err != nil {
				return nil, fmt.Errorf("check %s: %w", t, err)
			}
		}
	}
	return list, nil
}

func (t *table) problems(want spec.Table) (list problem.List) {
	name := quoteTable(capture.NameOf(want))
	if t.engine != "InnoDB" {
		list = append(list, problem.New("mysql.engine", "%s is stored by %s, which cannot be read without blocking its writers", want, t.engine).
			WithFix("ALTER TABLE %s ENGINE = InnoDB;", name))
	}
	for _, key := range row.Names(want.Topic.Schema.Key) {
		if c := t.column(key); c != nil && c.nullable {
			definition := c.definition
			if c.charsetName != binaryCharset {
				definition += " COLLATE " + c.collation
			}
			list = append(list, problem.New("mysql.key", "the key column %s of %s may be NULL", key, want).
				WithFix("ALTER TABLE %s MODIFY %s %s NOT NULL;", name, mysqldb.Quote(key), definition))
		}
	}
	return list
}

// cascadeProblems refuses the tables that a foreign key would change with nothing in the log.
func (s *source) cascadeProblems(ctx context.Context, settings variables) (list problem.List, err error) {
	if settings.logsCascades() {
		return nil, nil
	}
	var names []capture.TableName
	for _, t := range s.Source.Tables {
		if !t.Topic.Stream {
			names = append(names, capture.NameOf(t))
		}
	}
	cascades, err := s.loadCascades(ctx, names)
	for _, c := range cascades {
		if !slices.Contains(names, c.child) {
			continue
		}
		p := problem.New("mysql.cascade", "foreign key %s changes %s when %s changes, and this server leaves those changes out of its log", c.name, c.child, c.parent)
		if _, settable := settings["innodb_native_foreign_keys"]; settable {
			list = append(list, p.WithFix("remove innodb_native_foreign_keys from the server's options, and restart it"))
		} else {
			list = append(list, p.WithFix("upgrade to MySQL 9.6; or have the application make those changes, add the key again without its action, and: ALTER TABLE %s DROP FOREIGN KEY %s;",
				quoteTable(c.child), mysqldb.Quote(c.name)))
		}
	}
	return list, err
}
