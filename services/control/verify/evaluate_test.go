package verify

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"braid/pkg/api"
	"braid/pkg/join/jointest"
	"braid/pkg/plan"
	"braid/pkg/row"
	"braid/pkg/sql"
)

// The joiner's engine, which other tests hold to PostgreSQL's answers, is the oracle.
func TestEvaluationAgreesWithTheJoinerInAnyMemory(t *testing.T) {
	id := row.Column{Name: "id", Type: row.Of(row.Int32), NotNull: true}
	schema := row.Schema{Key: []row.Column{id}, Columns: []row.Column{id, {Name: "ref", Type: row.Of(row.Int32)}, {Name: "name", Type: row.Of(row.Text)}}}
	tables := []plan.Relation{{Name: []string{"a"}, Topic: "a", Schema: schema}, {Name: []string{"b"}, Topic: "b", Schema: schema}}
	for _, query := range []string{
		"SELECT a.id, b.name, c.name AS other FROM a LEFT JOIN b ON b.id = a.ref JOIN a c ON c.id = b.ref",
		"SELECT a.id, b.id AS child, b.name FROM a LEFT JOIN b ON b.name = a.name AND b.ref < 9",
		"SELECT a.id, b.id AS other FROM a LEFT JOIN b ON b.ref = a.id",
		"SELECT id, (SELECT json_agg(b.name ORDER BY b.id) FROM b WHERE b.ref = a.id) AS names, (SELECT max(c.name) FROM a c WHERE c.ref = a.id) AS last FROM a",
		"SELECT a.name, count(DISTINCT b.id) AS n, sum(DISTINCT b.ref) AS total, min(a.id) AS least FROM a LEFT JOIN b ON b.id = a.ref GROUP BY a.name",
		"SELECT count(*) AS n, max(name) AS last FROM a WHERE ref < 0",
		"SELECT id, ref - (SELECT count(*) FROM b) AS rest FROM a",
	} {
		t.Run(query, func(t *testing.T) {
			for _, b := range []budget{defaultBudget, {pending: 2 << 10, lookups: 1 << 10, group: 4 << 10}} {
				made, err := sql.Plan(query, tables)
				require.NoError(t, err)
				world, random := jointest.New(1, tables...), rand.New(rand.NewPCG(1, 0))
				defer world.Close()
				world.SetView("v", made)
				v := newRun(t, b, tables, made)
				view, was := v.stages[len(v.stages)-1].output, map[string]string(nil)
				for _, changes := range []int{400, 20} {
					for range changes {
						r, key := v.relations[random.IntN(2)], row.Row{row.NewInt(row.Int32, random.Int64N(150))}
						value := row.Row{key[0], row.NewInt(row.Int32, random.Int64N(150)), row.NewString(row.Text, strconv.Itoa(random.IntN(3)))}
						e := entry{key: row.Append(nil, key...)}
						switch choice := random.IntN(10); choice {
						case 0:
							world.Delete(r.topic.Name, key)
						case 1, 2:
							value[choice] = row.Value{}
							fallthrough
						default:
							e.value = row.Append(nil, value...)
							world.Put(r.topic.Name, key, value)
						}
						r.expect(r.identify(key), e)
					}
					require.NoError(t, world.Settle())
					for _, s := range v.stages {
						require.NoError(t, s.evaluate(t.Context()))
					}
					want := map[string]string{}
					for _, r := range world.Rows("v") {
						want[string(row.Append(nil, r.Key...))] = string(row.Append(nil, r.Value...))
					}
					require.NotEmpty(t, want)
					require.Equal(t, want, contents(t, view.expected))
					if was != nil {
						require.Equal(t, changed(was, want), contents(t, view.moved))
					}
					was = want
					for _, r := range v.relations {
						r.moved = v.disk.newShelf()
					}
				}
			}
		})
	}
}

func newRun(t *testing.T, b budget, tables []plan.Relation, made *plan.Plan) *run {
	v := &run{Job: Job{Dir: t.TempDir(), Progress: func(*api.VerifyProgress) {}}, byTopic: map[string]*relation{}, causes: causes{standing: map[causeID]*cause{}}}
	v.disk = newDisk(v.Dir, "", b)
	t.Cleanup(func() { require.NoError(t, v.disk.close()) })
	add := func(name string, schema row.Schema) *relation {
		r := &relation{expected: v.disk.newShelf()}
		r.topic.Name, r.topic.Schema = name, schema
		v.relations, v.byTopic[name] = append(v.relations, r), r
		return r
	}
	for _, table := range tables {
		add(table.Topic, table.Schema)
	}
	for i, s := range made.Stages {
		r := add(fmt.Sprint(i), s.Schema)
		for _, in := range s.Inputs {
			if in.From != nil {
				in.Topic = fmt.Sprint(slices.Index(made.Stages, in.From))
			}
			r.inputs = append(r.inputs, v.byTopic[in.Topic])
		}
		v.stages = append(v.stages, &stage{run: v, plan: s, output: r})
	}
	return v
}

func contents(t *testing.T, s *shelf) map[string]string {
	rows := map[string]string{}
	require.NoError(t, s.each(t.Context(), func(_, stored []byte) error {
		e := parseEntry(stored)
		rows[string(e.key)] = string(e.value)
		return nil
	}))
	return rows
}

func changed(was, now map[string]string) map[string]string {
	keys := map[string]string{}
	for _, rows := range []map[string]string{was, now} {
		for key := range rows {
			if was[key] != now[key] {
				keys[key] = ""
			}
		}
	}
	return keys
}
