package dropin

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/test/harness"
	"braid/test/stack"
)

// sqlUser runs `braid sql` for one case. The cases share a deployment, and so use names of their own.
type sqlUser struct {
	*testing.T
	d *harness.Deployment
}

// TestSQL runs all its cases at once, as each mostly waits for Kafka.
func TestSQL(t *testing.T) {
	t.Parallel()
	d := harness.Deploy(t)
	harness.Binary(t, "braid")
	var cases sync.WaitGroup
	for name, run := range map[string]func(sqlUser){
		"OrdersWalkthrough": sqlOrdersWalkthrough, "MoviesWalkthrough": sqlMoviesWalkthrough,
		"Import": sqlImport, "Lifecycle": sqlLifecycle, "Mistakes": sqlMistakes, "Prompt": sqlPrompt, "FramedJSON": sqlFramedJSON,
	} {
		cases.Go(func() { t.Run(name, func(t *testing.T) { run(sqlUser{t, d}) }) })
	}
	cases.Wait()
	t.Run("Crashes", func(t *testing.T) { sqlCrashes(sqlUser{t, d}) })
}

// own makes the topics of a script the deployment's own, since other tests use the same broker.
func (u sqlUser) own(script string) string {
	return strings.NewReplacer("TOPIC = '", "TOPIC = '"+u.d.Name, "TOPIC='", "TOPIC='"+u.d.Name, "topic='", "topic='"+u.d.Name).Replace(script)
}

// session starts a script on its first line, so that places stay as they are.
func (u sqlUser) session(script string) string {
	return "SET 'ksql.output.topic.name.prefix' = '" + u.d.Name + "'; " + u.own(script)
}

func (u sqlUser) braid(input string, args ...string) harness.Result {
	u.Helper()
	ctx, cancel := context.WithTimeout(u.Context(), harness.Patience)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := u.d.Command(ctx, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	_ = cmd.Run() // the code says how it went
	return harness.Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

func (u sqlUser) must(input string, args ...string) string {
	u.Helper()
	result := u.braid(input, args...)
	require.Zero(u, result.Code, "braid %s\n%s\n%s", args, input, result.Output())
	return result.Stdout
}

func (u sqlUser) run(script string) string { u.Helper(); return u.must(u.session(script), "sql") }

func (u sqlUser) wait(pipeline string) { u.Helper(); u.must("", "wait", pipeline, "--timeout", "1m") }

func (u sqlUser) refused(script string, says ...string) {
	u.Helper()
	result := u.braid(u.session(script), "sql")
	assert.Equal(u, 1, result.Code, "%s\n%s", script, result.Output())
	for _, part := range append(says, "fix: ") {
		assert.Contains(u, result.Stderr, part, script)
	}
}

func (u sqlUser) file(name, text string) string {
	name = filepath.Join(u.TempDir(), name)
	require.NoError(u, os.WriteFile(name, []byte(text), 0o600))
	return name
}

// sqlRow gives the row on a line of JSON output, or the key of a deleted one after a minus sign.
func sqlRow(line string) string {
	var event struct{ Row, Deleted json.RawMessage }
	if json.Unmarshal([]byte(line), &event) == nil && event.Deleted != nil {
		return "-" + string(event.Deleted)
	}
	return string(event.Row)
}

func (u sqlUser) rows(script string) (rows []string) {
	u.Helper()
	for line := range strings.Lines(u.must(u.session(script), "sql", "--json")) {
		if row := sqlRow(line); row != "" {
			rows = append(rows, row)
		}
	}
	return rows
}

// push starts a query, and returns once it has a place in its streams. next gives its next row.
func (u sqlUser) push(script string) (cmd *exec.Cmd, next func() string) {
	u.Helper()
	ctx, cancel := context.WithTimeout(u.Context(), harness.Patience)
	cmd = u.d.Command(ctx, "sql", "--json", "-e", script)
	out, err := cmd.StdoutPipe()
	require.NoError(u, err)
	require.NoError(u, cmd.Start())
	u.Cleanup(func() { cancel(); _ = cmd.Wait() })
	lines := bufio.NewScanner(out)
	until := func(wanted func(string) bool) string {
		u.Helper()
		for lines.Scan() {
			if require.NotContains(u, lines.Text(), `"problems"`); wanted(lines.Text()) {
				return lines.Text()
			}
		}
		require.FailNow(u, "the query ended", script)
		return ""
	}
	until(func(line string) bool { return strings.HasPrefix(line, `{"columns"`) })
	return cmd, func() string { return sqlRow(until(func(line string) bool { return sqlRow(line) != "" })) }
}

func sqlLifecycle(u sqlUser) {
	// As Windows saves it.
	script := u.session(`-- Sales; by the till.
CREATE STREAM ` + "`día sales`" + ` (item STRING KEY, n INT) WITH (KAFKA_TOPIC='sales', VALUE_FORMAT='JSON', PARTITIONS=2);
INSERT INTO ` + "`día sales`" + ` VALUES ('tea; green', 2);
CREATE TABLE sold AS SELECT item, SUM(n) AS total FROM ` + "`día sales`" + ` GROUP BY item;
INSERT INTO ` + "`día sales`" + ` VALUES ('tea; green', 3);
SELECT * FROM sold;
`)
	out := u.must("", "sql", "-f", u.file("sales.sql", "\ufeff"+strings.ReplaceAll(script, "\n", "\r\n")))
	assert.Contains(u, out, "ITEM       | TOTAL\n-----------+------\ntea; green | 5\n")
	assert.Equal(u, []string{`{"Field":"ITEM","Type":"STRING","Key":"primary key"}`, `{"Field":"TOTAL","Type":"INTEGER","Key":""}`}, u.rows("DESCRIBE sold;"))
	assert.Regexp(u, `(?s)SOLD +\| \w+SOLD +\| KAFKA +\| JSON +\| sql-SOLD.*CTAS_SOLD .*sales +\| 2.*Reads +\| día sales`,
		u.run("SHOW TABLES; SHOW QUERIES; SHOW TOPICS; DESCRIBE sold EXTENDED; SHOW PROPERTIES; SHOW FUNCTIONS; SHOW CONNECTORS;"))
	assert.Contains(u, u.run("PRINT '"+u.d.Name+"sales' FROM BEGINNING LIMIT 1;"), `tea; green | {"N":2}`)

	u.refused("CREATE TABLE sold AS SELECT item, COUNT(*) FROM `día sales` GROUP BY item;", "table SOLD already exists")
	u.refused("INSERT INTO sold VALUES ('tea', 1);", "only writer")
	u.refused("DROP STREAM `día sales`;", "read by the queries of SOLD")
	u.refused("DROP STREAM sold;", "write DROP TABLE")
	u.refused("CREATE OR REPLACE STREAM `día sales` (item STRING KEY, n INT) WITH (KAFKA_TOPIC='sales', VALUE_FORMAT='AVRO');", "cannot change")
	u.run("CREATE OR REPLACE STREAM `día sales` (item STRING KEY, n INT, till INT) WITH (KAFKA_TOPIC='sales', VALUE_FORMAT='JSON');")
	u.refused("CREATE TABLE again WITH (KAFKA_TOPIC='sales') AS SELECT * FROM sold;", "read its own records back through SOLD")
	verified := u.braid("", "verify", "sql-SOLD")
	assert.Equal(u, 1, verified.Code)
	assert.Contains(u, verified.Output(), "NOT VERIFIED")

	// A dropped query's topic stays, and one of the same name goes on in it.
	u.run("TERMINATE CTAS_SOLD_7; DROP TABLE sold;")
	require.Equal(u, []string{u.d.Name + "SOLD"}, u.d.Servers.Topics(u.d.Name+"SOLD"))
	u.run("CREATE TABLE sold AS SELECT item, COUNT(*) AS total FROM `día sales` GROUP BY item;")
	assert.Equal(u, []string{`{"ITEM":"tea; green","TOTAL":2}`}, u.rows("SELECT * FROM sold;"))
	u.run("DROP TABLE sold DELETE TOPIC; DROP STREAM `día sales` DELETE TOPIC; DROP TABLE IF EXISTS sold;")
	assert.Empty(u, append(u.d.Servers.Topics(u.d.Name+"SOLD"), u.d.Servers.Topics(u.d.Name+"sales")...))
}

func sqlMistakes(u sqlUser) {
	u.d.Servers.MakeTopic(u.d.Name+"pets", 1, "delete")
	u.d.Servers.Produce(u.d.Name+"pets", "a", `{"name": "Rex"}`, "b", "not JSON", "c", `{"name": "Tom"}`)
	u.run("CREATE STREAM pets (name STRING) WITH (KAFKA_TOPIC='pets', VALUE_FORMAT='JSON');\n" +
		"CREATE TABLE by_id (id STRING PRIMARY KEY, name STRING) WITH (KAFKA_TOPIC='pets', VALUE_FORMAT='JSON');")
	u.refused("\n\nSELECT naame\n  FROM pets EMIT CHANGES;", "stdin:3:8: ", "NAME")
	u.refused("\r\n-- a comment\r\nSELECT name\r\n  FROM pest EMIT CHANGES;", "stdin:4:8: there is no stream or table PEST", `did you mean "PETS"`)
	u.refused("\nSELECT name FORM pets;", "stdin:2:")
	u.refused("\nSELECT 'caf\xe9' FROM pets;", "stdin:2:12: ", "UTF-8")
	u.refused("\n SET 'auto.offset.rest' = 'earliest';", "stdin:2:2: ", `did you mean "auto.offset.reset"`)
	u.refused("CREATE STREAM s (a INT) WITH (KAFKA_TOPIC='pest', VALUE_FORMAT='JSON');", "there is no topic", "PARTITIONS")
	u.refused("CREATE TABLE kept AS SELECT * FROM by_id;", "cleanup.policy=compact")
	u.refused("CREATE STREAM `a b` AS SELECT * FROM pets;", "cannot be a topic's name", "KAFKA_TOPIC")
	u.refused("PRINT '"+u.d.Prefix+".catalog';", "internal")
	u.refused("DROP STREAM pets DELETE TOPIC;", "also holds BY_ID")

	// Someone else's topic is never written.
	u.d.Servers.MakeTopic(u.d.Name+"theirs", 1, "delete")
	u.d.Servers.Produce(u.d.Name+"theirs", "", "{}")
	u.refused("CREATE STREAM copy WITH (KAFKA_TOPIC='theirs') AS SELECT * FROM pets;", "Braid did not make it")

	result := u.braid("SELECT\u00a0name FROM pets;", "sql") // as pasted from a web page
	assert.Equal(u, "NAME\n----\nRex\nTom\n", result.Stdout)
	assert.Contains(u, result.Stderr, "note: left out the record")
}

func sqlFramedJSON(u sqlUser) {
	const frame = "\x00\x00\x00\x00\x07"
	u.d.Servers.MakeTopic(u.d.Name+"taps", 1, "compact")
	u.d.Servers.Produce(u.d.Name+"taps", frame+"1", frame+`{"at": 5}`, frame+"2", `{"at": 6}`)
	u.run("CREATE STREAM taps (id INT KEY, `at` BIGINT) WITH (KAFKA_TOPIC='taps', FORMAT='JSON_SR', TIMESTAMP='`at`');\n" +
		"CREATE TABLE tapped (id INT PRIMARY KEY, `at` BIGINT) WITH (KAFKA_TOPIC='taps', FORMAT='JSON_SR');\n" +
		"CREATE TABLE plain WITH (FORMAT='JSON') AS SELECT * FROM tapped WHERE id = 1;")
	result := u.braid("SELECT id, ROWTIME FROM taps;", "sql")
	assert.Equal(u, "ID | ROWTIME\n---+--------\n1  | 5\n", result.Stdout)
	assert.Contains(u, result.Stderr, "zero byte and a schema id")
	harness.Eventually(u, func() error {
		if rows := u.rows("SELECT * FROM plain;"); len(rows) != 1 || rows[0] != `{"ID":1,"at":5}` {
			return fmt.Errorf("the table has %v", rows)
		}
		return nil
	})
	u.refused("CREATE STREAM tap_copy AS SELECT * FROM taps;", "not written", "VALUE_FORMAT='JSON'")
	u.refused("INSERT INTO taps VALUES (3, 7);", "not written")
}

// sqlCrashes runs alone, so any SELECT's pipeline or topic is one of its own, or a leftover.
func sqlCrashes(u sqlUser) {
	nothingLeft := func() error {
		if topics := u.d.Servers.Topics(u.d.Prefix + ".select-"); len(topics) > 0 || strings.Contains(u.must("", "status"), "select-") {
			return fmt.Errorf("a SELECT has left its pipeline, or the topics %v", topics)
		}
		return nil
	}
	u.run(`CREATE TABLE lamps (id INT PRIMARY KEY, lit BOOLEAN) WITH (KAFKA_TOPIC='lamps', VALUE_FORMAT='AVRO', PARTITIONS=1);
		CREATE TABLE shining AS SELECT * FROM lamps WHERE lit; INSERT INTO lamps VALUES (1, true);`)
	client, next := u.push("SELECT * FROM shining EMIT CHANGES;")
	_, other := u.push("SELECT * FROM shining EMIT CHANGES;")
	assert.Equal(u, `{"ID":1,"LIT":true}`, next())
	assert.Equal(u, `{"ID":1,"LIT":true}`, other())
	u.run("INSERT INTO lamps VALUES (1, false);")
	assert.Equal(u, `-{"ID":1}`, next())

	require.NoError(u, client.Process.Kill())
	harness.Eventually(u, func() error {
		if n := strings.Count("\n"+u.must("", "status"), "\nselect-"); n != 1 {
			return fmt.Errorf("%d SELECTs have a pipeline", n)
		}
		return nil
	})
	control := u.d.Service(stack.Control)
	control.Kill()
	control.Start()
	harness.Eventually(u, nothingLeft)

	assert.Equal(u, []string{`{"ID":2}`}, u.rows("INSERT INTO lamps VALUES (2, true); SELECT id FROM shining;"))
	assert.Contains(u, u.must("", "status", "sql-SHINING"), "sql-SHINING: RUNNING")
	assert.NoError(u, nothingLeft())
}
