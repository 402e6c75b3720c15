package matrix

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/test/harness"
	"braid/test/stack"
)

// logged is the first id of the rows that come from the log.
const logged = 10

// held returns those of a source's values that a sink can hold.
func (k sink) held(s source) []value {
	return slices.DeleteFunc(slices.Clone(s.values), func(v value) bool { return k.lacks != nil && k.lacks(v) })
}

func pipelineFile(name string, sources []source, sinks []sink) string {
	file := "name: " + name + "\npartitions: 1\nsources:\n"
	labels, from := "postgres.id", ""
	for _, s := range sources {
		file += fmt.Sprintf("  %s: {%s}\n", s.name, s.settings)
		labels += fmt.Sprintf(", %s.label AS in_%[1]s", s.name)
		if table := fmt.Sprintf("%s.%s %[1]s", s.name, s.table); from == "" {
			from = table
		} else {
			from += fmt.Sprintf(" JOIN %s ON %s.id = postgres.id", table, s.name)
		}
	}
	file += "views:\n  labels: SELECT " + labels + " FROM " + from + "\nsinks:\n"
	for _, k := range sinks {
		if k.name == "postgres" || k.name == "mysql" {
			file += fmt.Sprintf("  labels_%s: {from: labels, %s}}\n", k.name, k.settings("labels"))
		}
		for _, s := range sources {
			settings := k.settings("from_" + s.name)
			if held := k.held(s); len(held) < len(s.values) {
				settings += ", columns: [label"
				for _, v := range held {
					settings += ", " + v.column
				}
				settings += "]"
			}
			file += fmt.Sprintf("  %s_to_%s: {from: %[1]s.%[3]s, %s}}\n", s.name, k.name, s.table, settings)
		}
	}
	return file
}

func requireExact(t *testing.T, s source, k sink) {
	values, seen := k.held(s), map[int]bool{}
	for _, r := range k.read("from_"+s.name, values) {
		id, err := strconv.Atoi(r["id"])
		require.NoError(t, err)
		seen[id] = true
		for _, v := range values {
			got, has := r[v.column]
			if v.row != id%logged {
				assert.False(t, has, "%s to %s, row %d, %s: got %q, want NULL", s.name, k.name, id, v.declared, got)
			} else if !has || plain(v.kind, got) != v.want {
				t.Errorf("%s to %s, row %d, %s: got %q (%v), want %q", s.name, k.name, id, v.declared, got, has, v.want)
			}
		}
	}
	assert.Len(t, seen, 2*s.rows, "%s to %s", s.name, k.name)
}

func TestEverySourceToEverySink(t *testing.T) {
	root, postgres, mysql := t.TempDir(), harness.Postgres(t), harness.MySQL(t)
	postgres.AdminExec("ALTER DATABASE " + postgres.Name + " SET TimeZone = 'UTC'")
	sources := []source{postgresSource(t), mssqlSource(t), mysqlSource(t), mongoSource(t)}
	sinks := []sink{
		mongoSink(t), postgresSink(t, postgres), mysqlSink(t, mysql), starRocksSink(t),
		fileSink(t, root, "jsonl", readJSONLines), fileSink(t, root, "parquet", readParquet),
	}
	for _, s := range sources {
		s.insert(0)
	}
	d := harness.Deploy(t, harness.Only(stack.Services...), harness.Env("BRAID_FILE_ROOT="+root))
	d.Apply(pipelineFile(d.Name, sources, sinks))
	d.Wait(d.Name)
	for _, s := range sources {
		s.insert(logged)
	}
	d.Wait(d.Name)
	for _, s := range sources {
		for _, k := range sinks {
			requireExact(t, s, k)
		}
	}

	// One view joins all four, and follows a change in each.
	for _, s := range sources {
		s.relabel("new " + s.name)
	}
	d.Wait(d.Name)
	requireLabels := func() {
		t.Helper()
		const query = "SELECT concat_ws(', ', id, in_postgres, in_mssql, in_mysql, in_mongo) FROM labels ORDER BY id"
		want := []string{"0, new postgres, new mssql, new mysql, new mongo", "10"}
		require.Equal(t, want, postgres.Strings(query))
		require.Equal(t, want, mysql.Strings(query))
	}
	requireLabels()
	assert.Contains(t, d.MustBraid("verify", d.Name), "equal to its sources")

	for _, damage := range []string{"UPDATE labels SET in_mysql = 'NEW MYSQL' WHERE id = 0", "UPDATE labels SET id = 99 WHERE id = 10"} {
		postgres.Exec(damage)
		mysql.Exec(damage)
	}
	report := d.MustBraid("verify", d.Name, "--repair")
	assert.Equal(t, 2, strings.Count(report, "differing 0: in_mysql"), report)
	requireLabels()

	for _, capture := range []string{stack.CaptureMySQL, stack.CaptureMongo} {
		harness.Eventually(t, func() error { return findTrace(d, capture, stack.Joiner, stack.SQLSink, stack.FileSink) })
	}
}

// findTrace looks for a change of the pipeline that has passed through some services, the first of which captured it.
func findTrace(d *harness.Deployment, services ...string) error {
	query := url.Values{"service": {services[0]}, "tags": {`{"braid.pipeline":"` + d.Name + `"}`}}
	response, err := http.Get(d.Servers.JaegerURL + "/api/traces?" + query.Encode())
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var found struct {
		Data []struct {
			Processes map[string]struct{ ServiceName string }
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&found); err != nil {
		return err
	}
	for _, trace := range found.Data {
		var passed []string
		for _, process := range trace.Processes {
			passed = append(passed, process.ServiceName)
		}
		if !slices.Contains(passed, stack.Control) && !slices.ContainsFunc(services, func(s string) bool { return !slices.Contains(passed, s) }) {
			return nil
		}
	}
	return fmt.Errorf("none of the traces %v passes through %v", found.Data, services)
}
