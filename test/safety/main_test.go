package safety

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/test/harness"
	"braid/test/mssqlsim"
	"braid/test/stack"
)

var (
	secured stack.Secured
	// authority signed every server's certificate, and stranger none.
	authority, stranger stack.Authority
	kafkaAdmin          *kafka.AdminClient
)

func TestMain(m *testing.M) {
	if err := withServers(m.Run); err != nil {
		log.Fatal(err)
	}
}

func withServers(run func() int) (err error) {
	dir, err := os.MkdirTemp("", "braid-safety-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if authority, err = stack.NewAuthority(dir, "authority"); err != nil {
		return err
	}
	if stranger, err = stack.NewAuthority(dir, "stranger"); err != nil {
		return err
	}
	s, err := stack.Open(filepath.Join(dir, "stack"))
	if err != nil {
		return err
	}
	if s.Ports, err = stack.FreePorts(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Destroy()) }()
	if secured, err = s.StartSecured(context.Background(), authority); err != nil {
		return err
	}
	certificate, err := tls.LoadX509KeyPair(authority.Identity, authority.Identity)
	if err != nil {
		return err
	}
	simulator, err := mssqlsim.Start(mssqlsim.Config{Password: rand.Text(), ScanInterval: 50 * time.Millisecond, Certificate: &certificate})
	if err != nil {
		return err
	}
	defer simulator.Close()
	secured.MSSQLURL = simulator.URL("master") + "&encrypt=true&certificate=" + url.QueryEscape(authority.CA)
	if kafkaAdmin, err = kafka.NewAdminClient(&kafka.ConfigMap{"bootstrap.servers": secured.KafkaBrokers, "log_level": 3}); err != nil {
		return err
	}
	defer kafkaAdmin.Close()
	run()
	return nil
}

// servers also makes the test parallel.
func servers(t *testing.T) *harness.Servers {
	t.Parallel()
	return harness.On(t, secured.Addresses)
}

// kafkaUser makes a SCRAM user, and returns the settings with which a service logs in as it.
func kafkaUser(t *testing.T, name, password string) []string {
	result, err := kafkaAdmin.AlterUserScramCredentials(t.Context(), []kafka.UserScramCredentialUpsertion{{
		User: name, Password: []byte(password), ScramCredentialInfo: kafka.ScramCredentialInfo{Mechanism: kafka.ScramMechanismSHA512, Iterations: 4096},
	}}, nil)
	require.NoError(t, err)
	require.Equal(t, kafka.ErrNoError, result.Errors[name].Code(), result.Errors[name])
	harness.Eventually(t, func() error { // the broker learns of the user a moment after the controller
		known, err := kafkaAdmin.DescribeUserScramCredentials(t.Context(), []string{name})
		if err == nil && len(known.Descriptions[name].ScramCredentialInfos) == 0 {
			err = fmt.Errorf("the broker does not know %s", name)
		}
		return err
	})
	return []string{
		"KAFKA_BROKERS=" + secured.SASLBrokers, "BRAID_KAFKA_SECURITY_PROTOCOL=SASL_SSL", "BRAID_KAFKA_SSL_CA_LOCATION=" + authority.CA,
		"BRAID_KAFKA_SASL_MECHANISM=SCRAM-SHA-512", "BRAID_KAFKA_SASL_USERNAME=" + name, "BRAID_KAFKA_SASL_PASSWORD=" + password,
	}
}

// braid runs the command with further NAME=value settings.
func braid(t *testing.T, d *harness.Deployment, settings []string, args ...string) harness.Result {
	cmd := d.Command(t.Context(), args...)
	cmd.Env = append(cmd.Env, settings...)
	out, err := cmd.CombinedOutput()
	if !errors.As(err, new(*exec.ExitError)) {
		require.NoError(t, err)
	}
	return harness.Result{Stdout: string(out), Code: cmd.ProcessState.ExitCode()}
}

// expect checks a run's exit code, and that it said each of the texts.
func expect(t *testing.T, result harness.Result, code int, texts ...string) {
	t.Helper()
	assert.Equal(t, code, result.Code, result.Output())
	for _, text := range texts {
		if !strings.Contains(result.Output(), text) {
			t.Errorf("%q is not in:\n%s", text, result.Output())
		}
	}
}

// copyOf is a pipeline file with one view over PostgreSQL, which goes to the collection "copy".
func copyOf(d *harness.Deployment, pg *harness.PostgresDB, target *harness.MongoDB, query string) string {
	return fmt.Sprintf(`name: %s
sources:
  store: {postgres: {url: %q}}
views:
  shown: %q
sinks:
  copy: {from: shown, mongo: {url: %q, database: %s, collection: copy}}
`, d.Name, pg.URL, query, target.URL, target.Name)
}

// withoutMSSQL are the services that copyOf needs.
var withoutMSSQL = []string{stack.Control, stack.CapturePostgres, stack.Joiner, stack.MongoSink}
