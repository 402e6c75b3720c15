package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"braid/pkg/capture"
	"braid/pkg/postgresdb"
	"braid/pkg/problem"
	"braid/pkg/spec"
)

// Braid makes two publications. That of the append-only tables has only inserts, so they need no replica identity.
func (s *source) ownPublications() []string { return []string{s.Name, s.Name + "_inserts"} }

func (s *source) ownPublicationOf(t spec.Table) string {
	if t.Topic.Stream {
		return s.ownPublications()[1]
	}
	return s.ownPublications()[0]
}

// publications returns those that the source reads.
func (s *source) publications() []string {
	if s.Source.Publication != "" {
		return []string{s.Source.Publication}
	}
	return s.ownPublications()
}

// publication is one that a DBA made.
type publication struct {
	OID uint32
	// Everything is inserts, updates, deletes and truncations.
	Inserts, Everything, ViaRoot bool
	tables                       map[capture.TableName]published
}

// published is a table's entry in a publication.
type published struct {
	Schema, Name string
	// Columns is nil on a server that has no column lists.
	Columns     []string
	Filter      string
	publication *publication
}

// loadPublication returns nil unless the source names a publication that exists.
func (s *source) loadPublication(ctx context.Context) (*publication, error) {
	if s.Source.Publication == "" {
		return nil, nil
	}
	found, err := collect(ctx, s, pgx.RowToAddrOfStructByPos[publication], `
		SELECT oid, pubinsert, pubinsert AND pubupdate AND pubdelete AND pubtruncate, pubviaroot
		FROM pg_publication WHERE pubname = $1`, s.Source.Publication)
	if len(found) == 0 {
		return nil, err
	}
	// Version 14 lacks the last two columns.
	entries, err := collect(ctx, s, pgx.RowToStructByPos[published], `
		SELECT schemaname, tablename, to_jsonb(t)->'attnames', coalesce(to_jsonb(t)->>'rowfilter', '')
		FROM pg_publication_tables t WHERE pubname = $1`, s.Source.Publication)
	p := found[0]
	p.tables = map[capture.TableName]published{}
	for _, entry := range entries {
		entry.publication = p
		p.tables[capture.TableName{Schema: entry.Schema, Name: entry.Name}] = entry
	}
	return p, err
}

// of returns a table's entry, or that which all its partitions have alike. Otherwise it returns nil.
func (p *publication) of(r *relation) *published {
	if p == nil {
		return nil
	}
	if entry, has := p.tables[r.name()]; has {
		return &entry
	}
	common := &published{publication: p}
	for i, l := range r.leaves {
		entry, has := p.tables[capture.TableName{Schema: l.Schema, Name: l.Name}]
		if !has || i > 0 && (entry.Filter != common.Filter || len(entry.Columns) != len(common.Columns)) {
			return nil
		}
		common = &entry
	}
	return common
}

// SetUp implements capture.Source.
func (s *source) SetUp(ctx context.Context) error {
	relations, err := s.loadCaptured(ctx)
	if err != nil {
		return err
	}
	problems, err := s.problems(ctx, relations)
	if err != nil {
		return err
	}
	// A table that has lost its replica identity leaves the publication at once: the application cannot update it until then.
	statements, err := s.publicationStatements(ctx, relations, len(problems) == 0)
	for _, statement := range statements {
		if err == nil {
			err = s.alter(ctx, statement)
		}
	}
	if err == nil && s.Source.Slot != "" {
		err = s.dropOwnSlot(ctx)
	}
	if err != nil {
		return err
	}
	return problems.Err()
}

// member is a table in one of Braid's publications. Table is 0 in one that is empty.
type member struct {
	Publication  string
	Table        uint32
	Schema, Name string
}

// publicationStatements returns the SQL that makes Braid's publications hold the
// tables that can be published without harm, and no others. Unless add is set, it only removes.
func (s *source) publicationStatements(ctx context.Context, relations []*relation, add bool) ([]string, error) {
	members, err := collect(ctx, s, pgx.RowToStructByPos[member], `
		SELECT pubname, coalesce(c.oid, 0), coalesce(nspname, ''), coalesce(relname, '') FROM pg_publication p
		LEFT JOIN pg_publication_rel ON prpubid = p.oid LEFT JOIN pg_class c ON c.oid = prrelid LEFT JOIN pg_namespace n ON n.oid = relnamespace
		WHERE pubname = ANY($1::text[])`, s.ownPublications())
	if err != nil {
		return nil, err
	}
	var statements []string
	for i, name := range s.ownPublications() {
		switch exists := slices.ContainsFunc(members, func(m member) bool { return m.Publication == name }); {
		case exists && s.Source.Publication != "":
			statements = append(statements, "DROP PUBLICATION "+postgresdb.Quote(name))
		case !exists && s.Source.Publication == "" && add:
			options := "publish = " + literal([]string{"insert, update, delete, truncate", "insert"}[i])
			if s.version >= generatedVersion {
				options += ", publish_generated_columns = stored"
			}
			statements = append(statements, fmt.Sprintf("CREATE PUBLICATION %s WITH (%s)", postgresdb.Quote(name), options))
		}
	}
	if s.Source.Publication != "" {
		return statements, nil
	}
	var wanted []member
	for i, t := range s.Source.Tables {
		r := relations[i]
		if r == nil || len(identityProblems(t, r)) > 0 {
			continue
		}
		m := member{s.ownPublicationOf(t), r.OID, r.Schema, r.Name}
		if wanted = append(wanted, m); add && !slices.Contains(members, m) {
			statements = append(statements, fmt.Sprintf("ALTER PUBLICATION %s ADD TABLE %s", postgresdb.Quote(m.Publication), r.only()))
		}
	}
	for _, m := range members {
		if m.Table != 0 && !slices.Contains(wanted, m) {
			statements = append(statements, fmt.Sprintf("ALTER PUBLICATION %s DROP TABLE ONLY %s", postgresdb.Quote(m.Publication), postgresdb.Quote(m.Schema, m.Name)))
		}
	}
	return statements, nil
}

// alter runs one statement by itself. Its lock blocks no reader or writer, and it waits for that only as long as autovacuum takes to give way.
func (s *source) alter(ctx context.Context, statement string) error {
	err := pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "SET LOCAL lock_timeout = '3s'; "+statement)
		return err
	})
	if postgresdb.State(err) == postgresdb.Denied {
		return problem.New("postgres.privilege", "%v", err).WithFix("as a role that may, run: %s;", statement)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", statement, err)
	}
	return nil
}

// TearDown implements capture.Source.
func (s *source) TearDown(ctx context.Context) error {
	if err := s.dropOwnSlot(ctx); err != nil {
		return err
	}
	return s.alter(ctx, "DROP PUBLICATION IF EXISTS "+quoteAll(s.ownPublications()))
}
