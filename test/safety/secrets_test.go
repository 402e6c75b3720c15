package safety

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/grpc"

	"braid/pkg/api"
	"braid/pkg/rpc"
	"braid/test/harness"
	"braid/test/stack"
)

// evidence is all that a deployment has shown or stored, by where it was found. It also takes the traces.
type evidence struct {
	ptraceotlp.UnimplementedGRPCServer
	mu    sync.Mutex
	found map[string][]byte
}

func collectEvidence(t *testing.T) (e *evidence, otlpEndpoint string) {
	listener, err := net.Listen("tcp", stack.Loopback(0))
	require.NoError(t, err)
	e, server := &evidence{found: map[string][]byte{}}, grpc.NewServer()
	ptraceotlp.RegisterGRPCServer(server, e)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return e, "http://" + listener.Addr().String()
}

func (e *evidence) Export(_ context.Context, request ptraceotlp.ExportRequest) (ptraceotlp.ExportResponse, error) {
	spans, err := request.MarshalProto()
	e.add("traces", string(spans))
	return ptraceotlp.NewExportResponse(), err
}

func (e *evidence) add(place, text string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.found[place] = append(e.found[place], text...)
}

// places returns where a text shows, in any letter case, since host names lose theirs.
func (e *evidence) places(text string) (places []string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for place, found := range e.found {
		if bytes.Contains(found, []byte(text)) || bytes.Contains(found, []byte(strings.ToLower(text))) {
			places = append(places, place)
		}
	}
	return places
}

// addServices takes each service's own status, stops it so that it sends its traces, and takes its log and files. Control comes first.
func (e *evidence) addServices(t *testing.T, d *harness.Deployment, security rpc.Security, services []string) {
	for _, service := range services[1:] {
		conn, err := security.Dial(d.Service(service).Addr)
		require.NoError(t, err)
		units, err := api.NewStageServiceClient(conn).ListUnits(t.Context(), &api.ListUnitsRequest{})
		require.NoError(t, err)
		e.add("replies", units.String())
		conn.Close()
	}
	for _, service := range services {
		r := d.Service(service)
		r.Stop()
		e.add("log of "+service, r.Log())
		require.NoError(t, filepath.WalkDir(r.DataDir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return nil // a service that caches nothing has no folder
			}
			content, err := os.ReadFile(path)
			e.add("files of "+service, string(content))
			return err
		}))
	}
}

func (e *evidence) addTopics(d *harness.Deployment) {
	for _, topic := range d.Servers.Topics(d.Name) {
		for _, r := range d.Servers.ReadTopic(topic) {
			e.add("topic "+topic, fmt.Sprintf("%s %s %v", r.Key, r.Value, r.Headers))
		}
	}
}

func passwordOf(t *testing.T, address string) string {
	parsed, err := url.Parse(address)
	require.NoError(t, err)
	password, _ := parsed.User.Password()
	return password
}

// mistake is a URL that is wrong in one way, and what check must say of it.
type mistake struct {
	url  string
	says []string
}

// mistakes spoils a URL in each way. Whatever a driver could take for a host in them is a closed port of the test's own.
func mistakes(t *testing.T, good, wrongPassword, caOption string) []mistake {
	parsed, err := url.Parse(good)
	require.NoError(t, err)
	password, port := passwordOf(t, good), harness.FreePort(t)
	closed := stack.Loopback(port)
	quick := map[string]string{"mongodb": "&serverSelectionTimeoutMS=1000"}[parsed.Scheme]
	with := func(old, replacement string) string { return strings.Replace(good, old, replacement, 1) }
	return []mistake{
		{with(password, wrongPassword), []string{"password"}},
		{with(url.QueryEscape(authority.CA), url.QueryEscape(stranger.CA)) + quick, []string{"tls.untrusted", "unknown authority", caOption}},
		{with(url.QueryEscape(authority.CA), "%2Fno%2Fsuch.pem"), []string{".url"}},
		{with(parsed.Host, fmt.Sprint("127.0.0.2:", port)) + quick, []string{"refused"}},
		{with(parsed.Host, closed+"x"), []string{".url"}},
		{with(password, "%zz"+wrongPassword), []string{".url"}},
		{parsed.Scheme + "://" + closed + "/" + wrongPassword + "@" + closed, []string{"secret.url"}},
		{parsed.Scheme + "://127.0.0.1:" + wrongPassword, []string{".url"}},
		{"braid:" + wrongPassword + "@" + closed, []string{".url"}},
	}
}

const twoSources = `name: %s
sources:
  store: {postgres: {url: %q}}
  crm: {mssql: {url: %q}}
views:
  shown: SELECT o.id, c.name, o.note, 12 / o.parts AS share FROM store.public.orders o JOIN crm.dbo.customers c ON c.id = o.customer
sinks:
  copy: {from: shown, mongo: {url: %q, database: %s, collection: copy}}
`

// This pipeline also has TLS on every connection but that for traces: to Kafka, to the three databases, and between the services.
func TestPlantedSecretsShowNowhere(t *testing.T) {
	s := servers(t)
	seen, endpoint := collectEvidence(t)
	s.OTLPEndpoint = endpoint
	pg, ms, target := s.Postgres(), s.MSSQL(), s.Mongo()
	used, unused, wrong, token, kafkaPassword := rand.Text(), rand.Text(), rand.Text(), rand.Text(), rand.Text()
	pg.Exec(fmt.Sprintf(`CREATE TABLE orders (id int PRIMARY KEY, customer int, parts int, note text, card text, scan text);
		ALTER TABLE orders REPLICA IDENTITY FULL, ALTER scan SET STORAGE EXTERNAL;
		INSERT INTO orders SELECT i, 1, 1, '%s', '%s', repeat('%[2]s', 1000) FROM generate_series(1, 3) i`, used, unused))
	ms.Exec("CREATE TABLE dbo.customers (id int PRIMARY KEY, name nvarchar(50), card varchar(50))")
	ms.Exec("INSERT INTO dbo.customers VALUES (1, 'Ada', @p1)", unused)
	ms.EnableCDC("dbo", "customers")

	spoilt := [][]mistake{mistakes(t, pg.URL, wrong, "sslrootcert"), mistakes(t, ms.URL, wrong, "certificate option"), mistakes(t, target.URL, wrong, "tlsCAFile")}
	settings := slices.Concat(kafkaUser(t, stack.KafkaSuperuser, kafkaPassword), identity(authority), []string{
		"BRAID_TLS_CA=" + authority.CA, "BRAID_TLS_CLIENT_CA=" + authority.CA, "BRAID_TOKEN=" + token,
		"BRAID_SECRET_CRM=" + passwordOf(t, ms.URL), "BRAID_SECRET_MONGO=" + target.URL,
	})
	for database := range spoilt {
		for i, m := range spoilt[database] {
			settings = append(settings, fmt.Sprintf("BRAID_SECRET_%d_%d=%s", database, i, m.url))
		}
	}
	d := s.Deploy(harness.Only(), harness.Env(settings...))
	var replicas []*harness.Replica
	for _, service := range stack.Basic {
		replicas = append(replicas, d.NewReplica(service))
	}
	d.StartWithTLS(replicas...)
	run := func(code int, args ...string) harness.Result {
		t.Helper()
		result := d.Braid(args...)
		seen.add("output of "+args[0], result.Output())
		require.Equal(t, code, result.Code, "braid %s: %s", args, result.Output())
		return result
	}

	for database, kind := range []string{"postgres", "mssql", "mongo"} {
		checkMistakes(t, kind, database, spoilt[database], func(file string) string { return run(1, "check", "-f", d.File(file)).Output() })
	}
	file := fmt.Sprintf(twoSources, d.Name, pg.URL, strings.Replace(ms.URL, passwordOf(t, ms.URL), "${BRAID_SECRET_CRM}", 1), "${BRAID_SECRET_MONGO}", target.Name)
	for _, slip := range [][2]string{{`"}}`, `}}`}, {`{url: "`, `{"`}, {"{postgres: {url: ", "{postgres: ["}, {"{url: ", "{uri: "}, {`{postgres: {url: "` + pg.URL + `"}}`, pg.URL}} {
		run(1, "check", "-f", d.File(strings.Replace(file, slip[0], slip[1], 1)))
	}
	run(0, "apply", "-f", d.File(file))
	run(0, "wait", d.Name)
	pg.Exec("UPDATE orders SET parts = 0 WHERE id = 2; DELETE FROM orders WHERE id = 3")
	ms.Exec("UPDATE dbo.customers SET name = 'Bo'")
	expect(t, run(1, "wait", d.Name), 1, "sql.division_by_zero")
	assert.Contains(t, target.JSON("copy"), `{"_id":1,"id":1,"name":"Bo","note":"`+used+`","share":12}`)
	run(0, "deadletters", d.Name, letters(t, d)[0].ID, "--json")
	run(1, "verify", d.Name, "--json")
	for _, command := range [][]string{{"status"}, {"explain"}, {"tail", "orders", "--no-follow"}, {"tail", "customers", "--no-follow"}} {
		run(0, slices.Concat(command[:1], []string{d.Name, "--json"}, command[1:])...)
	}
	// A password that stops working while the pipeline runs.
	pg.AdminExec("ALTER ROLE " + pg.Name + " PASSWORD 'another'; SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '" + pg.Name + "'")
	harness.Eventually(t, func() error {
		if status := run(0, "status", d.Name).Output(); !strings.Contains(status, "postgres.refused") {
			return fmt.Errorf("status shows %s", status)
		}
		return nil
	})

	seen.addServices(t, d, rpc.Security{Token: token, Client: clientTLS(t, authority.CA, authority.Identity)}, stack.Basic)
	seen.addTopics(d)
	assert.Subset(t, seen.places(used), []string{"topic " + d.Name + ".shown", "output of tail", "files of joiner"}, "the search must find what is there")
	assert.Contains(t, seen.places(stack.MongoSink), "traces")
	for what, planted := range map[string]string{
		"the unused column": unused, "the wrong password": wrong, "the token": token, "the key": d.Key, "Kafka's password": kafkaPassword,
		"PostgreSQL's password": passwordOf(t, pg.URL), "SQL Server's password": passwordOf(t, ms.URL), "MongoDB's password": passwordOf(t, target.URL),
	} {
		assert.Empty(t, seen.places(planted), what)
	}
}

// checkMistakes checks one file with every mistaken URL of a database, each inline and as a variable.
func checkMistakes(t *testing.T, kind string, database int, mistakes []mistake, check func(file string) string) {
	var sources, sinks string
	says := map[string][]string{}
	for i, m := range mistakes {
		for form, address := range map[string]string{"inline": m.url, "variable": fmt.Sprintf("${BRAID_SECRET_%d_%d}", database, i)} {
			name := fmt.Sprintf("%s%d", form, i)
			if says[name] = m.says; kind == "mongo" {
				sinks += fmt.Sprintf("  %s: {from: k.TOPIC, mongo: {url: %q, database: d, collection: %[1]s}}\n", name, address)
			} else {
				sources += fmt.Sprintf("  %s: {%s: {url: %q}, tables: [t]}\n", name, kind, address)
			}
		}
	}
	file := "name: mistakes\nsources:\n" + sources
	if sinks != "" {
		topic := harness.UniqueName()
		harness.On(t, secured.Addresses).MakeTopic(topic, 1, "compact")
		file += strings.ReplaceAll("  k: {kafka: {}, tables: [{name: TOPIC, key: [id], columns: {id: int}}]}\nsinks:\n"+sinks, "TOPIC", topic)
	}
	output := check(file)
	reports := strings.Split(output, "pipeline.yaml:")
	for name, texts := range says {
		i := slices.IndexFunc(reports, func(report string) bool { return strings.Contains(report, name) })
		if assert.GreaterOrEqual(t, i, 0, "nothing is said of %s in %s", name, output) {
			expect(t, harness.Result{Stdout: reports[i]}, 0, append(texts, "fix")...)
		}
	}
}
