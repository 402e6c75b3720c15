// Package starter writes a first pipeline file from a database's tables and foreign keys.
//
// Invariant: the file holds no password, and its view has been planned. A
// join that cannot be made is left out, and a comment says why.
package starter

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"braid/pkg/api"
	"braid/pkg/problem"
	"braid/pkg/secret"
	"braid/pkg/spec"
	"braid/services/control/pipefile"
)

// sourceName is what the file calls its one source.
const sourceName = "db"

// Ask is a capture service's DescribeSource.
type Ask func(ctx context.Context, source spec.Source, tables []*api.TableName, foreignKeys bool) (*api.DescribeSourceResponse, error)

// draft is a file in the making.
type draft struct {
	name         string
	source, sink endpoint
	root         *table
	// view is nil for a collection, whose documents are copied as they are.
	view *view
}

// Write returns a file's text, and what its reader should know. The key protects an inline password on its way to ask.
func Write(ctx context.Context, request *api.DraftRequest, key secret.Key, ask Ask) (text string, notes []string, err error) {
	if p := pipefile.CheckName("pipeline", pipefile.Text{Value: request.Name}); p != nil {
		return "", nil, p
	}
	d := &draft{name: request.Name}
	if d.source, err = newEndpoint(d.name, "source", request.Source, pipefile.DatabaseKinds()); err != nil {
		return "", nil, err
	}
	if request.Sink != nil {
		if d.sink, err = newEndpoint(d.name, "sink", request.Sink, pipefile.SinkKinds()); err != nil {
			return "", nil, err
		}
	}
	connection, err := key.Seal(strings.TrimSpace(request.Source.Url))
	if err != nil {
		return "", nil, err
	}
	db, err := survey(ctx, spec.Source{Name: sourceName, Kind: d.source.kind, Connection: connection}, d.source.database(), ask)
	if err != nil {
		return "", nil, err
	}
	if d.root, err = db.root(ctx, request.Table); err != nil {
		return "", nil, err
	}
	if d.source.kind != spec.Mongo {
		if d.view, err = buildView(ctx, db, d.root); err != nil {
			return "", nil, err
		}
	}
	return d.text(), d.notes(), nil
}

func (d *draft) keyless() bool { return d.view != nil && !d.root.keyed() }

func (d *draft) notes() []string {
	notes := []string{fmt.Sprintf("it copies %s; --table chooses another", d.root)}
	if d.view != nil {
		var parents []string
		for _, j := range d.view.joins[1:] {
			if name := j.table.String(); !slices.Contains(parents, name) {
				parents = append(parents, name)
			}
		}
		if len(parents) > 0 {
			notes[0] = fmt.Sprintf("it joins %s to %s; --table starts from another", d.root, strings.Join(parents, ", "))
		}
		notes = append(notes, d.view.remarks...)
	}
	if d.keyless() {
		notes = append(notes, fmt.Sprintf("%s has no primary key, so only its inserts are carried; the file says how to name a key", d.root))
	}
	for _, e := range []endpoint{d.source, d.sink} {
		if e.variable != "" {
			notes = append(notes, "the file holds no password: set "+e.variable+" for the service that connects")
		}
	}
	for i := range notes {
		notes[i] = printable(notes[i])
	}
	return notes
}

// endpoint is a source or sink as the file has it.
type endpoint struct {
	kind, url string
	// variable stands in url for a password that was written inline.
	variable string
}

var kindsByScheme = map[string]string{
	"postgres": spec.Postgres, "postgresql": spec.Postgres, "sqlserver": spec.MSSQL, "mysql": spec.MySQL,
	"mongodb": spec.Mongo, "mongodb+srv": spec.Mongo, "starrocks": spec.StarRocks,
}

func newEndpoint(pipeline, role string, given *api.Database, kinds []string) (endpoint, error) {
	url := strings.TrimSpace(given.GetUrl())
	if url == "" {
		return endpoint{}, problem.New("init.url", "the %s's URL is empty", role).
			WithFix("give it after --%s, in single quotes if it has ${BRAID_SECRET_NAME}", role)
	}
	scheme, _, _ := strings.Cut(url, "://")
	e := endpoint{kind: cmp.Or(strings.ToLower(given.Kind), kindsByScheme[strings.ToLower(scheme)])}
	if !slices.Contains(kinds, e.kind) {
		what := "the " + role + "'s URL does not say what kind it is"
		if e.kind != "" {
			what = "the " + role + " cannot be of kind " + pipefile.Text{Value: e.kind}.Quoted()
		}
		return endpoint{}, problem.New("init.kind", "%s", what).WithFix("give --%s-kind one of %s", role, strings.Join(kinds, ", "))
	}
	e.url, e.variable = secret.Refer(url, pipeline+"_"+role)
	return e, nil
}

// database returns the one that a MongoDB URL names in its path, where that is no secret.
// One of MongoDB's own is there to say where the user is defined.
func (e endpoint) database() string {
	_, rest, _ := strings.Cut(e.url, "://")
	rest, _, _ = strings.Cut(rest, "?")
	if _, name, _ := strings.Cut(rest, "/"); e.kind == spec.Mongo && !strings.ContainsAny(name, "$%/") && !slices.Contains([]string{"admin", "config", "local"}, name) {
		return name
	}
	return ""
}
