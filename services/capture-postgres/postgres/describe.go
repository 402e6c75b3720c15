package postgres

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"braid/pkg/capture"
	"braid/pkg/postgresdb"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/spec"
)

// described holds until another transaction ends, which changes the server's snapshot.
type described struct {
	snapshot string
	names    []capture.TableName
	tables   map[capture.TableName]capture.Description
}

// Describe implements capture.Source. On an idle server it is one trivial query.
func (s *source) Describe(ctx context.Context, names []capture.TableName) (map[capture.TableName]capture.Description, error) {
	snapshot, err := s.currentSnapshot(ctx)
	if err != nil {
		return nil, err
	}
	if last := s.described.Load(); last != nil && last.snapshot == snapshot && slices.Equal(last.names, names) {
		return last.tables, nil
	}
	tables, err := s.describe(ctx, names)
	if err == nil {
		s.described.Store(&described{snapshot, names, tables})
	}
	return tables, err
}

func (s *source) describe(ctx context.Context, names []capture.TableName) (map[capture.TableName]capture.Description, error) {
	found, err := s.loadRelations(ctx, names)
	if err != nil {
		return nil, err
	}
	described := map[capture.TableName]capture.Description{}
	for name, r := range found {
		d := capture.Description{Unavailable: map[string]*problem.Error{}}
		for _, c := range r.columns {
			if why := s.unavailable(r, c); why != nil {
				d.Unavailable[c.Name] = why
			} else {
				d.Schema.Columns = append(d.Schema.Columns, r.rowColumn(c))
			}
		}
		for _, key := range r.Key {
			if c := r.column(key); c != nil {
				d.Schema.Key = append(d.Schema.Key, r.rowColumn(*c))
			}
		}
		for _, l := range r.leaves {
			d.Rows += l.Rows
		}
		if i := slices.IndexFunc(s.Source.Tables, func(t spec.Table) bool { return capture.NameOf(t) == name }); i >= 0 {
			t := s.Source.Tables[i]
			d.Parts, d.Origins, d.Stamp = s.parts(t, r), r.origins(t), r.stamp(t)
		}
		described[name] = d
	}
	return described, nil
}

func (r *relation) rowColumn(c column) row.Column {
	return row.Column{Name: c.Name, Type: r.types.rowType(c.Type, c.Modifier), NotNull: c.NotNull}
}

// unavailable says why the log does not have a column, or returns nil.
func (s *source) unavailable(r *relation, c column) *problem.Error {
	switch {
	case c.Generated == "v" || c.Generated != "" && s.version < generatedVersion:
		return problem.New("postgres.generated_column", "column %s of %s is generated, and PostgreSQL's log has only stored generated columns, from version 18", c.Name, r.name()).
			WithFix("compute it in the view")
	case r.published == nil || r.published.Columns == nil || slices.Contains(r.published.Columns, c.Name):
		return nil
	case c.Generated != "":
		return problem.New("postgres.generated_column", "publication %s leaves out the generated column %s of %s", s.Source.Publication, c.Name, r.name()).
			WithFix("ALTER PUBLICATION %s SET (publish_generated_columns = stored);", postgresdb.Quote(s.Source.Publication))
	}
	return problem.New("postgres.unpublished_column", "publication %s leaves out column %s of %s", s.Source.Publication, c.Name, r.name()).
		WithFix("ALTER PUBLICATION %[1]s DROP TABLE %[2]s; ALTER PUBLICATION %[1]s ADD TABLE %[2]s;", postgresdb.Quote(s.Source.Publication), r.quoted())
}

// origins tells a column that was dropped and added again, or converted between types that Braid takes as one.
func (r *relation) origins(t spec.Table) map[string]string {
	origins := map[string]string{}
	for _, c := range r.columns {
		if row.Index(t.Topic.Schema.Columns, c.Name) >= 0 {
			origins[c.Name] = fmt.Sprint(c.Number, r.types.base(c.Type).OID)
		}
	}
	return origins
}

// stamp shows an ALTER COLUMN ... TYPE that rewrote the table, which the log does not tell of.
func (r *relation) stamp(t spec.Table) capture.Stamp {
	definition, storage := sha256.New(), sha256.New()
	for _, c := range r.columns {
		if row.Index(t.Topic.Schema.Columns, c.Name) >= 0 {
			fmt.Fprintln(definition, c.Altered)
		}
	}
	for _, l := range r.leaves {
		fmt.Fprintln(storage, l.File)
	}
	return capture.Stamp{Definition: fmt.Sprintf("%.8x", definition.Sum(nil)), Storage: fmt.Sprintf("%.8x", storage.Sum(nil))}
}

// parts names each leaf by its oid, and by a hash of what can hide its changes from the log.
func (s *source) parts(t spec.Table, r *relation) []string {
	// With a problem in the hash, capture starts over and SetUp reports it.
	hash := sha256.New()
	fmt.Fprint(hash, r.Memberships, " ", len(s.tableProblems(t, r)))
	if r.published != nil {
		fmt.Fprint(hash, " ", r.published.publication.OID, " ", r.published.Filter)
	}
	var parts []string
	for _, l := range r.leaves {
		part := fmt.Sprintf("%d %x%s", l.OID, hash.Sum(nil)[:6], l.Attached)
		// Such a publication leaves out the TRUNCATE of one partition, which gives it a new file.
		if r.Partitioned && r.published != nil && r.published.publication.ViaRoot {
			part += fmt.Sprint(" ", l.File)
		}
		parts = append(parts, part)
	}
	return parts
}

// leafOf returns the oid that starts the name of a part.
func leafOf(part string) (oid uint32, err error) {
	_, err = fmt.Sscan(part, &oid)
	return oid, err
}

// Vacant implements capture.Partitioner.
func (s *source) Vacant(ctx context.Context, part string) (vacant bool, err error) {
	oid, err := leafOf(part)
	if err == nil {
		err = s.pool.QueryRow(ctx, "SELECT coalesce(pg_relation_size($1::oid), 0) = 0", oid).Scan(&vacant)
	}
	return vacant, err
}
