package table

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"braid/pkg/problem"
	"braid/pkg/row"
)

const codeName = "sql.name"

func (t *target) Check(ctx context.Context, _ row.Schema) (claim string, err error) {
	for _, name := range []string{t.written.Schema, t.written.Table} {
		why := t.dialect.Misnamed(name, false)
		if strings.EqualFold(name, checkpointsName) || strings.EqualFold(name, marksName) {
			why = "Braid keeps that name for itself"
		}
		if why != "" && name != "" {
			return "", problem.New(codeName, "%q cannot name a table in %s: %s", name, t.Server, why).WithFix("choose another `table`")
		}
	}
	var problems problem.List
	err = t.ask(ctx, "check the table", func(ctx context.Context, c Conn) error {
		claim = fmt.Sprintf("%s table %s at %s", t.Server, t.quoted(t.name), t.server)
		s, err := t.survey(ctx, c)
		// Without a grant the survey is partial, which still shows most of what is wrong.
		if err != nil && causeOf(err) != Denied {
			return err
		}
		p := t.plan(s)
		if problems, err = t.lacking(ctx, c, s, p); err != nil {
			return err
		}
		problems = append(problems, p.problems...)
		return nil
	})
	if err != nil {
		return claim, err
	}
	return claim, problems.Err()
}

// lacking returns a problem for each grant that the sink needs.
func (t *target) lacking(ctx context.Context, c Conn, s survey, p *plan) (problems problem.List, err error) {
	all := []string{"SELECT", "INSERT", "UPDATE", "DELETE"}
	need := func(name Name, rights []string, instead string) {
		var found problem.List
		if err == nil {
			found, err = c.Lacks(ctx, name, rights)
		}
		for _, lack := range found {
			if instead != "" {
				lack = lack.WithFix("%s or else run, as a user who may: %s;", lack.Fix, instead)
			}
			if !slices.ContainsFunc(problems, func(known *problem.Error) bool { return *known == *lack }) {
				problems = append(problems, lack)
			}
		}
	}
	rights := all
	if t.input.Appends {
		rights = all[:2]
	}
	if s.table == nil {
		need(t.name, append([]string{"CREATE"}, rights...), "")
	} else if need(t.name, rights, ""); len(p.statements) > 0 {
		need(t.name, []string{"ALTER"}, strings.Join(p.statements, "; "))
	}
	for _, name := range t.ownTables() {
		if rights = all; slices.Contains(s.absent, name) {
			rights = append([]string{"CREATE"}, all...)
		}
		need(t.own(name), rights, "")
	}
	return problems, err
}
