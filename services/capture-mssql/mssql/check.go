package mssql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"braid/pkg/capture"
	"braid/pkg/problem"
	"braid/pkg/spec"
)

func (s *source) Check(ctx context.Context) (capture.Report, error) {
	problems, err := s.prerequisites(ctx)
	if err != nil {
		return capture.Report{}, err
	}
	// Without CDC or the right to watch it, there is no job to judge.
	if !slices.ContainsFunc(problems, func(p *problem.Error) bool { return p.Code == codeCDCOff || p.Code == codeDenied }) {
		if err := s.checkJob(ctx); problem.As(err) != nil {
			problems = append(problems, problem.As(err))
		} else if err != nil {
			return capture.Report{}, err
		}
	}
	if len(problems) == 0 {
		if problems, err = s.countSmallTables(ctx); err != nil {
			return capture.Report{}, err
		}
	}
	return capture.Report{Problems: problems}, nil
}

// SetUp only confirms the prerequisites: enabling capture is for the database's owner to decide.
func (s *source) SetUp(ctx context.Context) error {
	problems, err := s.prerequisites(ctx)
	if err != nil {
		return err
	}
	return problems.Err()
}

const codeCDCOff = "mssql.cdc_disabled"

func (s *source) prerequisites(ctx context.Context) (problems problem.List, err error) {
	db, err := s.database(ctx)
	if err != nil {
		return nil, err
	}
	if db.readOnly {
		problems = append(problems, problem.New("mssql.read_only", "database %s is read-only here, and a replica does not show how far capture has come", db.name).
			WithFix("point the URL at the primary"))
	}
	if !db.cdc {
		problems = append(problems, db.fix(problem.New(codeCDCOff, "change data capture is off in database %s", db.name), "EXEC sys.sp_cdc_enable_db"))
	}
	if !db.readsCDC {
		problems = append(problems, db.missingGrant("read the change tables", "SELECT ON SCHEMA::cdc"))
	}
	if _, err := s.lastScan(ctx); denied(err) {
		problems = append(problems, db.missingGrant("see how far capture has come", "VIEW DATABASE STATE"))
	} else if err != nil {
		return nil, err
	}
	tables, err := s.userTables(ctx)
	if err != nil {
		return nil, err
	}
	for _, t := range s.tables {
		name := capture.NameOf(t)
		found, ok := tables[name]
		if !ok {
			problems = append(problems, tableMissing(name))
			continue
		}
		if !found.tracked {
			problems = append(problems, db.fix(tableNotCaptured(name), enableTable(name, "")))
		}
		more, err := s.checkTable(ctx, db, t)
		if err != nil {
			return nil, fmt.Errorf("check %s: %w", name, err)
		}
		problems = append(problems, more...)
	}
	if err := s.guard(ctx); problem.As(err) == nil && err != nil {
		return nil, err
	} else if err != nil && !denied(err) {
		problems = append(problems, problem.All(err, "")...)
	}
	return problems, nil
}

func (s *source) checkTable(ctx context.Context, db database, t spec.Table) (problems problem.List, err error) {
	name := capture.NameOf(t)
	columns, err := s.columns(ctx, name)
	if err != nil {
		return nil, err
	}
	// Trying the read also honours grants on single columns.
	list := []string{"1"}
	for _, wanted := range t.Topic.Schema.Columns {
		if _, ok := named(columns, wanted.Name); ok {
			list = append(list, quote(wanted.Name))
		}
	}
	if err := s.one(ctx, query("SELECT TOP (0) ").add(strings.Join(list, ", "), " FROM ", quoteTable(name))); denied(err) {
		problems = append(problems, db.missingGrant("read "+name.String(), "SELECT ON "+quoteTable(name)))
	} else if err != nil {
		return nil, err
	}
	if len(t.Topic.Schema.Key) == 0 {
		problems = append(problems, problem.New("mssql.no_key", "%s has no key, and SQL Server cannot tell which changes a copy of such a table already shows", name).
			WithFix("add a primary key, or name unique columns with key: [...]"))
	}
	for _, key := range t.Topic.Schema.Key {
		if c, ok := named(columns, key.Name); ok && db.damages(c) {
			problems = append(problems, problem.New("mssql.key_collation", "key column %s.%s is collated %s, unlike the database (%s), so capture may damage its text", name, c.name, c.collation, db.collation).
				WithFix("make the column nvarchar, or give it the database's collation"))
		}
	}
	return problems, nil
}

// damages reports whether the capture job, which stores text in the database's code page, may change a column's values.
func (db database) damages(c column) bool {
	return c.codePage() != "" && c.codePage() != codePageOf(db.collation)
}

func (db database) fix(p *problem.Error, statement string) *problem.Error {
	return p.WithFix("USE %s; %s;", quote(db.name), statement)
}

func (db database) missingGrant(purpose, permission string) *problem.Error {
	return db.fix(problem.New(codeDenied, "user %s may not %s", db.user, purpose), "GRANT "+permission+" TO "+quote(db.user))
}

func enableTable(name capture.TableName, instance string) string {
	call := fmt.Sprintf("EXEC sys.sp_cdc_enable_table @source_schema = %s, @source_name = %s, @role_name = NULL, @supports_net_changes = 0", literal(name.Schema), literal(name.Name))
	if instance != "" {
		call += ", @capture_instance = " + literal(instance)
	}
	return call
}

func tableMissing(name capture.TableName) *problem.Error {
	return problem.New("mssql.table_missing", "table %s does not exist, or the user has no permission on it", name).
		WithFix("correct its name, or GRANT SELECT ON %s to the user", quoteTable(name))
}

func tableNotCaptured(name capture.TableName) *problem.Error {
	return problem.New("mssql.table_not_captured", "change data capture is off for table %s", name).WithFix("%s;", enableTable(name, ""))
}

// columnNotCaptured shows how to add an instance. A table has at most two, so the older may have to go first.
func columnNotCaptured(name capture.TableName, column string, instances []instance) *problem.Error {
	instanceName := func(in instance) string { return strings.TrimSuffix(in.changeTable, "_CT") }
	var next string
	for n := 2; next == "" || slices.ContainsFunc(instances, func(in instance) bool { return strings.EqualFold(instanceName(in), next) }); n++ {
		next = fmt.Sprintf("%.90s_v%d", name.Schema+"_"+name.Name, n)
	}
	fix := enableTable(name, next) + ";"
	if len(instances) > 1 {
		fix = fmt.Sprintf("EXEC sys.sp_cdc_disable_table @source_schema = %s, @source_name = %s, @capture_instance = %s; %s",
			literal(name.Schema), literal(name.Name), literal(instanceName(instances[0])), fix)
	}
	return problem.New("mssql.column_not_captured", "the capture instance of %s does not include column %s", name, column).WithFix("%s", fix)
}
