package mssql

import (
	"context"
	"fmt"
	"slices"
	"time"

	"braid/pkg/capture"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
)

// Row-level security and data masking change what a read of a table gives, with
// no error, and no permission exempts a user from a policy. Whether a policy lets
// this user see every row shows only by counting them against the table's storage.

// veil is a filter predicate or a mask on a table.
type veil struct {
	table capture.TableName
	// column is masked for this user, unless it is empty. Then policy filters the table by predicate.
	column, policy, predicate string
	modified                  time.Time
}

// veils lists those of the database that the user can see.
func (s *source) veils(ctx context.Context) (all []veil, err error) {
	var v veil
	err = s.each(ctx, query(`
		SELECT SCHEMA_NAME(t.schema_id), t.name, N'', QUOTENAME(SCHEMA_NAME(p.schema_id)) + '.' + QUOTENAME(p.name), ISNULL(f.predicate_definition, N''), p.modify_date
		FROM sys.security_predicates f JOIN sys.security_policies p ON p.object_id = f.object_id JOIN sys.tables t ON t.object_id = f.target_object_id
		WHERE f.predicate_type = 0 AND p.is_enabled = 1
		UNION ALL
		SELECT SCHEMA_NAME(t.schema_id), t.name, c.name, N'', N'', t.modify_date
		FROM sys.masked_columns c JOIN sys.tables t ON t.object_id = c.object_id
		WHERE c.is_masked = 1 AND ISNULL(HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'UNMASK'), 0) = 0
			AND ISNULL(HAS_PERMS_BY_NAME(QUOTENAME(SCHEMA_NAME(t.schema_id)) + '.' + QUOTENAME(t.name), 'OBJECT', 'UNMASK', QUOTENAME(c.name), 'COLUMN'), 0) = 0`),
		func() bool { all = append(all, v); return true }, &v.table.Schema, &v.table.Name, &v.column, &v.policy, &v.predicate, &v.modified)
	const noSuchView = 208 // before SQL Server 2016, which has neither feature
	if hasNumber(err, noSuchView) {
		return nil, nil
	}
	return all, err
}

// guard returns the problems of the captured tables that a mask or a visible policy hides something of. It counts rows once for each filter.
func (s *source) guard(ctx context.Context) error {
	veils, err := s.veils(ctx)
	if err != nil {
		return err
	}
	var problems problem.List
	for _, v := range veils {
		var p *problem.Error
		if v.column != "" {
			p, err = s.maskProblem(ctx, v)
		} else {
			p, err = s.filterProblem(ctx, v)
		}
		if err != nil {
			return err
		}
		if p != nil {
			problems = append(problems, p)
		}
	}
	return problems.Err()
}

func (s *source) capturedTable(name capture.TableName) *spec.Table {
	if i := slices.IndexFunc(s.tables, func(t spec.Table) bool { return capture.NameOf(t) == name }); i >= 0 {
		return &s.tables[i]
	}
	return nil
}

// maskProblem also minds a mask on one of a captured table's change tables.
func (s *source) maskProblem(ctx context.Context, v veil) (*problem.Error, error) {
	t := s.capturedTable(v.table)
	if t == nil && v.table.Schema == "cdc" {
		instances, err := s.instances(ctx)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(instances, func(in instance) bool { return in.table() == v.table }); i >= 0 {
			t = s.capturedTable(instances[i].source)
		}
	}
	if t == nil || row.Index(t.Topic.Schema.Columns, v.column) < 0 {
		return nil, nil
	}
	db, err := s.database(ctx)
	return db.fix(problem.New("mssql.masked_column", "column %s of %s is masked for user %s, so Braid would copy the mask for the value; unmask it, or leave it out", v.column, v.table, db.user),
		"GRANT UNMASK TO "+quote(db.user)), err
}

const codeRowSecurity = "mssql.row_security"

func (s *source) filterProblem(ctx context.Context, v veil) (*problem.Error, error) {
	if _, known := s.harmless.Load(v); known || s.capturedTable(v.table) == nil {
		return nil, nil
	}
	shortfall, err := s.shortfall(ctx, v.table)
	if shortfall == "" {
		if err == nil {
			s.harmless.Store(v, true)
		}
		return nil, err
	}
	db, err := s.database(ctx)
	return problem.New(codeRowSecurity, "security policy %s hides rows of %s from the copy, though not from the change tables: user %s %s", v.policy, v.table, db.user, shortfall).
		WithFix("let the function of its predicate %s pass every row when USER_NAME() = %s; or run ALTER SECURITY POLICY %s WITH (STATE = OFF);", v.predicate, literal(db.user), v.policy), err
}

// shortfall says how many of a table's rows the user sees, or returns "" if that is all.
func (s *source) shortfall(ctx context.Context, name capture.TableName) (string, error) {
	const stored = "(SELECT ISNULL(SUM(rows), 0) FROM sys.partitions WHERE object_id = OBJECT_ID(@p1) AND index_id < 2)"
	var before, seen, after int64
	// The storage counts uncommitted rows too. Writers can make either figure a little off, but not every time.
	for range 5 {
		if err := s.one(ctx, query("SELECT "+stored, quoteTable(name)), &before); err != nil {
			return "", err
		}
		if err := s.one(ctx, query("SELECT COUNT_BIG(*) FROM ").add(quoteTable(name), " WITH (NOLOCK)"), &seen); err != nil {
			return "", err
		}
		if err := s.one(ctx, query("SELECT "+stored, quoteTable(name)), &after); err != nil || seen >= min(before, after) {
			return "", err
		}
		if min(before, after)-seen > max(1000, after/10) {
			break
		}
	}
	return fmt.Sprintf("sees %d of its %d rows", seen, after), nil
}

func (s *source) seesPolicies(ctx context.Context) (sees bool, err error) {
	err = s.one(ctx, query(`
		SELECT IIF(HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'VIEW DEFINITION') = 1
			OR HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'ALTER ANY SECURITY POLICY') = 1, 1, 0)`), &sees)
	return sees, err
}

// countRows returns a problem if a table is filtered or masked for this user. It begins and
// ends a copy, and counts unless the catalog shows that there is no filter.
func (s *source) countRows(ctx context.Context, name capture.TableName) error {
	s.harmless.Range(func(v, _ any) bool {
		if v.(veil).table == name {
			s.harmless.Delete(v)
		}
		return true
	})
	if err := s.guard(ctx); err != nil {
		return err
	}
	if sees, err := s.seesPolicies(ctx); err != nil || sees {
		return err
	}
	shortfall, err := s.shortfall(ctx, name)
	if shortfall == "" {
		return err
	}
	db, err := s.database(ctx)
	if err != nil {
		return err
	}
	return db.fix(problem.New(codeRowSecurity, "user %s may not see the security policies, and one seems to hide rows of %s: it %s; if that began during a copy, run `braid snapshot` once it is mended", db.user, name, shortfall),
		"GRANT VIEW DEFINITION TO "+quote(db.user))
}

// countSmallTables is countRows for a check, which cannot wait for a scan of a large table. The copy of one will.
func (s *source) countSmallTables(ctx context.Context) (problems problem.List, err error) {
	if sees, err := s.seesPolicies(ctx); err != nil || sees {
		return nil, err
	}
	tables, err := s.userTables(ctx)
	if err != nil {
		return nil, err
	}
	stored, err := s.storage(ctx, among(s.tables, func(t spec.Table) int { return tables[capture.NameOf(t)].id }))
	if err != nil {
		return nil, err
	}
	budget := int64(5_000_000)
	for _, t := range s.tables {
		rows := stored[tables[capture.NameOf(t)].id].rows
		if rows > budget {
			continue
		}
		budget -= rows
		if err := s.countRows(ctx, capture.NameOf(t)); problem.As(err) != nil {
			problems = append(problems, problem.As(err))
		} else if err != nil {
			return nil, err
		}
	}
	return problems, nil
}
