package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"braid/pkg/capture"
	"braid/pkg/postgresdb"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
)

// Check implements capture.Source.
func (s *source) Check(ctx context.Context) (report capture.Report, err error) {
	relations, err := s.loadCaptured(ctx)
	if err != nil {
		return report, err
	}
	if report.Problems, err = s.problems(ctx, relations); err != nil {
		return report, err
	}
	if report.Changes, err = s.publicationStatements(ctx, relations, true); err != nil {
		return report, err
	}
	found, err := s.loadSlot(ctx, s.slotName())
	if err != nil {
		return report, err
	}
	switch {
	case s.Source.Slot == "" && found == nil:
		report.Changes = append(report.Changes, "create the replication slot "+s.Name)
	case s.Source.Slot == "":
	case s.slotProblem(found) != nil:
		report.Problems = append(report.Problems, s.slotProblem(found))
	case found.Reader != 0 && !strings.HasPrefix(found.Application, "braid_"):
		report.Problems = append(report.Problems, problem.New("postgres.slot", "slot %s is in use by process %d", s.Source.Slot, found.Reader).
			WithFix("stop that reader, or give Braid a slot of its own"))
	}
	identity, err := s.Identify(ctx)
	if err != nil {
		return report, err
	}
	report.Claims = []string{fmt.Sprintf("PostgreSQL slot %s (%s)", s.slotName(), identity.ID)}
	if !slices.ContainsFunc(report.Problems, func(p *problem.Error) bool { return p.Code == serverCode }) {
		report.Problems = append(report.Problems, s.tryReplication(ctx)...)
	}
	return report, nil
}

// tryReplication finds what no catalog shows, such as a pooler in the way.
func (s *source) tryReplication(ctx context.Context) problem.List {
	conn, err := s.connectForReplication(ctx)
	if err != nil {
		return problem.List{problem.New("postgres.replication", "source %s refuses a replication connection: %v", s.Source.Name, err).
			WithFix("connect to the server itself and not through a pooler, and see that max_wal_senders leaves one free")}
	}
	conn.Close(ctx)
	return nil
}

const serverCode = "postgres.server"

// problems returns all that keeps the source from running, but for the state of its slot.
func (s *source) problems(ctx context.Context, relations []*relation) (list problem.List, err error) {
	var server struct {
		walLevel, database                        string
		standby, replicates, mayPublish, slotFree bool
		slots                                     int
	}
	err = s.pool.QueryRow(ctx, `
		SELECT current_setting('wal_level'), current_database(), pg_is_in_recovery(),
			(SELECT rolreplication OR rolsuper FROM pg_roles WHERE rolname = current_user)
				OR EXISTS (SELECT FROM pg_roles WHERE rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE')),
			has_database_privilege(current_database(), 'CREATE') OR EXISTS (SELECT FROM pg_publication WHERE pubname = $1),
			count(*) < current_setting('max_replication_slots')::int OR coalesce(bool_or(slot_name = $2), false), count(*)
		FROM pg_replication_slots`, s.Name, s.slotName()).
		Scan(&server.walLevel, &server.database, &server.standby, &server.replicates, &server.mayPublish, &server.slotFree, &server.slots)
	if err != nil {
		return nil, fmt.Errorf("read the server's settings: %w", err)
	}
	if server.walLevel != "logical" {
		list = append(list, problem.New(serverCode, "wal_level is %s", server.walLevel).
			WithFix("ALTER SYSTEM SET wal_level = logical; and restart the server"))
	}
	if server.standby {
		list = append(list, problem.New(serverCode, "the server is a standby").WithFix("connect to the primary"))
	}
	if !server.replicates {
		list = append(list, problem.New(serverCode, "role %s may not replicate", s.role()).WithFix("ALTER ROLE %s REPLICATION;", s.role()))
	}
	if !server.slotFree && s.Source.Slot == "" {
		list = append(list, problem.New(serverCode, "all %d replication slots are taken", server.slots).
			WithFix("ALTER SYSTEM SET max_replication_slots = %d; and restart the server", server.slots+10))
	}
	if !server.mayPublish && s.Source.Publication == "" {
		list = append(list, problem.New("postgres.privilege", "role %s may not create a publication; or name a DBA's with `publication:`", s.role()).
			WithFix("GRANT CREATE ON DATABASE %s TO %s;", postgresdb.Quote(server.database), s.role()))
	}
	named, err := s.loadPublication(ctx)
	if err != nil {
		return nil, err
	}
	if s.Source.Publication != "" && named == nil {
		list = append(list, problem.New("postgres.publication", "publication %s does not exist", s.Source.Publication).
			WithFix("CREATE PUBLICATION %s;", postgresdb.Quote(s.Source.Publication)))
	}
	holders := map[uint32]spec.Table{}
	for i, t := range s.Source.Tables {
		r := relations[i]
		if r == nil {
			list = append(list, problem.New("postgres.table", "table %s does not exist", t).WithFix("correct its name"))
			continue
		}
		list = append(list, s.tableProblems(t, r)...)
		// Only adding a table to a publication needs its owner.
		if s.Source.Publication == "" && !r.Owned && r.Memberships == "" {
			list = append(list, problem.New("postgres.privilege", "only the owner of %s may publish it; or name a DBA's publication with `publication:`", t).
				WithFix("ALTER TABLE %s OWNER TO %s;", r.quoted(), s.role()))
		}
		for _, l := range r.leaves {
			if other, taken := holders[l.OID]; taken {
				list = append(list, problem.New("postgres.table", "%s and %s share a partition", other, t).WithFix("capture one of them, or give each its own source"))
				break
			}
			holders[l.OID] = t
		}
	}
	return list, nil
}

func (s *source) role() string { return postgresdb.Quote(s.pool.Config().ConnConfig.User) }

// tableProblems returns what keeps one table from being captured.
func (s *source) tableProblems(t spec.Table, r *relation) problem.List {
	list := slices.Concat(s.accessProblems(t, r), keyProblems(t, r), identityProblems(t, r))
	for _, l := range r.leaves {
		if !l.Logged {
			list = append(list, problem.New("postgres.unlogged", "%s.%s is unlogged or foreign, so its changes are not in the log", l.Schema, l.Name).
				WithFix("ALTER TABLE %s SET LOGGED;", postgresdb.Quote(l.Schema, l.Name)))
		}
	}
	switch name := s.Source.Publication; {
	case name == "":
	case r.published == nil:
		list = append(list, problem.New("postgres.publication", "publication %s does not have all of %s", name, t).
			WithFix("ALTER PUBLICATION %s ADD TABLE %s;", postgresdb.Quote(name), r.only()))
	case !r.published.publication.Inserts || !t.Topic.Stream && !r.published.publication.Everything:
		list = append(list, problem.New("postgres.publication", "publication %s leaves out some kinds of change to %s", name, t).
			WithFix("ALTER PUBLICATION %s SET (publish = 'insert, update, delete, truncate');", postgresdb.Quote(name)))
	}
	return list
}

func (s *source) accessProblems(t spec.Table, r *relation) (list problem.List) {
	if !r.Usable {
		list = append(list, problem.New("postgres.privilege", "the role may not use the schema of %s", t).
			WithFix("GRANT USAGE ON SCHEMA %s TO %s;", postgresdb.Quote(r.Schema), s.role()))
	}
	hidden := func(want row.Column) bool { c := r.column(want.Name); return c != nil && !c.Readable }
	// The copy of a keyless table takes a lock, which a grant on columns does not allow.
	if !r.Readable && (len(t.Topic.Schema.Key) == 0 || slices.ContainsFunc(t.Topic.Schema.Columns, hidden)) {
		list = append(list, problem.New("postgres.privilege", "the role may not read %s", t).WithFix("GRANT SELECT ON %s TO %s;", r.quoted(), s.role()))
	}
	if r.Filtered {
		list = append(list, problem.New("postgres.row_security", "row-level security would hide rows of %s from the snapshot, though not from the log", t).
			WithFix("ALTER ROLE %s BYPASSRLS;", s.role()))
	}
	return list
}

// keyProblems says why a table's key does not name each row at every moment.
func keyProblems(t spec.Table, r *relation) (list problem.List) {
	for _, name := range row.Names(t.Topic.Schema.Key) {
		if c := r.column(name); c != nil && !c.NotNull {
			list = append(list, problem.New("postgres.key", "the key column %s of %s may be NULL", name, t).
				WithFix("ALTER TABLE %s ALTER COLUMN %s SET NOT NULL;", r.quoted(), postgresdb.Quote(name)))
		}
	}
	if r.Deferrable && !t.Topic.Stream && slices.Equal(r.Key, row.Names(t.Topic.Schema.Key)) {
		list = append(list, problem.New("postgres.key", "the primary key of %s is deferrable, so the log can show two rows with one key", t).
			WithFix("drop that constraint, then: ALTER TABLE %s ADD PRIMARY KEY (%s);", r.quoted(), quoteAll(r.Key)))
	}
	return list
}

// identityProblems says why the log would not name the rows that change, or why publishing a table would make its updates fail.
func identityProblems(t spec.Table, r *relation) (list problem.List) {
	const code = "postgres.replica_identity"
	if t.Topic.Stream {
		return nil
	}
	key := row.Names(t.Topic.Schema.Key)
	if r.Partitioned && len(r.Key) == 0 {
		return problem.List{problem.New(code, "%s is partitioned and has no primary key, so publishing it would make updates fail in each new partition", t).
			WithFix("ALTER TABLE %s ADD PRIMARY KEY (%s);", r.quoted(), quoteAll(key))}
	}
	virtual := slices.ContainsFunc(r.columns, func(c column) bool { return c.Generated == "v" })
	identity := "FULL"
	if slices.Equal(key, r.Key) && !r.Deferrable {
		identity = "DEFAULT"
	}
	for _, l := range r.leaves {
		fix := fmt.Sprintf("ALTER TABLE %s REPLICA IDENTITY %s;", postgresdb.Quote(l.Schema, l.Name), identity)
		if virtual && identity == "FULL" {
			fix = fmt.Sprintf("ALTER TABLE %s ADD PRIMARY KEY (%s), REPLICA IDENTITY DEFAULT;", postgresdb.Quote(l.Schema, l.Name), quoteAll(key))
		}
		switch {
		case l.Full && virtual:
			list = append(list, problem.New(code, "%s.%s has a virtual column and a full replica identity, so publishing it would make its updates fail", l.Schema, l.Name).WithFix("%s", fix))
		case !l.Full && slices.ContainsFunc(key, func(name string) bool { return !slices.Contains(l.Identity, name) }):
			list = append(list, problem.New(code, "the replica identity of %s.%s lacks its key (%s), so its updates and deletes cannot be captured", l.Schema, l.Name, strings.Join(key, ", ")).WithFix("%s", fix))
		}
	}
	return list
}
