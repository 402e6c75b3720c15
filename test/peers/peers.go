// Package peers runs the Java stack that the benchmark compares Braid with:
// connectors on Kafka Connect, and a joiner in Kafka Streams or Flink SQL.
//
// Invariant: all tuning is in settings/, but for the JVMs' own flags. There,
// ${name} is filled in for each run, and a line that starts with "# latency: "
// applies only to a stack that is tuned for latency.
package peers

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"braid/test/harness"
	"braid/test/stack"
)

//go:embed settings
var settings embed.FS

// Install fetches and compiles the peers unless that is done, and returns their folder.
func Install() (string, error) { return install() }

var install = sync.OnceValues(func() (string, error) {
	script := exec.Command(filepath.Join(stack.Root(), "test", "peers", "install.sh"))
	script.Stderr = os.Stderr
	out, err := script.Output()
	return strings.TrimSpace(string(out)), err
})

// Values fill in a settings file.
type Values map[string]string

// Stack starts JVMs, which are killed when the test ends.
type Stack struct {
	t          testing.TB
	home       string
	brokers    string
	forLatency bool
}

// New returns a stack that is tuned for throughput, or else for latency.
func New(t testing.TB, brokers string, forLatency bool) *Stack {
	home, err := Install()
	require.NoError(t, err, "install the peers")
	return &Stack{t: t, home: home, brokers: brokers, forLatency: forLatency}
}

var placeholder = regexp.MustCompile(`\$\{[\w.]+\}`)

func (s *Stack) text(file string, values Values) string {
	raw, err := settings.ReadFile("settings/" + file)
	require.NoError(s.t, err)
	text := strings.ReplaceAll(string(raw), "${brokers}", s.brokers)
	if s.forLatency {
		text = strings.ReplaceAll(text, "# latency: ", "")
	}
	return placeholder.ReplaceAllStringFunc(text, func(name string) string {
		value, ok := values[name[2:len(name)-1]]
		require.True(s.t, ok, "%s needs %s", file, name)
		return value
	})
}

func (s *Stack) properties(values Values, names ...string) Values {
	all := Values{}
	for _, name := range names {
		for line := range strings.Lines(s.text(name+".properties", values)) {
			if name, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok && line[0] != '#' {
				all[name] = value
			}
		}
	}
	return all
}

// JVM is a running peer.
type JVM struct {
	Pid int

	t     testing.TB
	log   string
	ended chan struct{}
}

// java runs a main class, with the named settings files for arguments.
func (s *Stack) java(jars string, heap []string, class string, values Values, files ...string) *JVM {
	dir := s.t.TempDir()
	values["dir"] = dir
	args := slices.Concat(heap, []string{
		"-XX:+UseParallelGC", "-XX:+UseCompactObjectHeaders", "-XX:+ExitOnOutOfMemoryError", "--enable-native-access=ALL-UNNAMED",
		"--add-opens=java.base/java.util=ALL-UNNAMED", "--add-opens=java.base/java.lang=ALL-UNNAMED",
		"-Djava.io.tmpdir=" + dir, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-Dorg.slf4j.simpleLogger.log.org.apache.kafka.clients.NetworkClient=error", "-Dorg.slf4j.simpleLogger.log.com.mongodb.kafka.connect.util.jmx=error",
		"-cp", filepath.Join(s.home, "classes") + ":" + filepath.Join(s.home, jars, "*"), class,
	})
	for _, file := range files {
		require.NoError(s.t, os.WriteFile(filepath.Join(dir, file), []byte(s.text(file, values)), 0o600))
		args = append(args, file)
	}
	jvm := &JVM{t: s.t, log: filepath.Join(dir, "log"), ended: make(chan struct{})}
	log, err := os.Create(jvm.log)
	require.NoError(s.t, err)
	defer log.Close()
	cmd := exec.Command(harness.Tool(s.t, "java"), args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, []string{"LC_ALL=C.UTF-8"}, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(s.t, cmd.Start())
	jvm.Pid = cmd.Process.Pid
	go func() {
		_ = cmd.Wait() // the log says how it went
		close(jvm.ended)
	}()
	s.t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended
		<-jvm.ended
		if text := jvm.output(); s.t.Failed() {
			s.t.Logf("the end of the log of %s:\n%s", class, text[max(0, len(text)-5000):])
		}
	})
	return jvm
}

func (j *JVM) output() []byte {
	text, _ := os.ReadFile(j.log)
	return text
}

func (j *JVM) await(check func() error) {
	harness.Eventually(j.t, func() error {
		select {
		case <-j.ended:
			j.t.Fatalf("a peer ended while starting")
		default:
		}
		return check()
	})
}

// AwaitJoin returns once a joiner is running.
func (j *JVM) AwaitJoin() {
	j.await(func() error {
		if !bytes.Contains(j.output(), []byte("The join is RUNNING")) {
			return errors.New("the join is not running")
		}
		return nil
	})
}

// Streams starts Kafka Streams, from the topics that start with tables to the output topic.
func (s *Stack) Streams(tables, output string) *JVM {
	return s.java("streams", []string{"-Xmx1g"}, "StreamsJoin", Values{"tables": tables, "output": output}, "streams.properties")
}

// Flink is Streams in Flink SQL.
func (s *Stack) Flink(tables, output string) *JVM {
	values := s.properties(Values{"dir": ""}, "flink")
	maps.Copy(values, Values{"tables": tables, "output": output})
	// Its state is on the heap, which would otherwise grow by full collections.
	return s.java("flink", []string{"-Xms4g", "-Xmx4g"}, "FlinkJoin", values, "flink.properties", "flink.sql")
}

// Connect is a Kafka Connect worker.
type Connect struct {
	*JVM
	stack *Stack
	url   string
}

// Connect starts a worker with no connectors.
func (s *Stack) Connect() *Connect {
	listen := stack.Loopback(harness.FreePort(s.t))
	jvm := s.java("connect", []string{"-Xmx768m"}, "org.apache.kafka.connect.cli.ConnectStandalone",
		Values{"listen": listen, "plugins": filepath.Join(s.home, "plugins")}, "connect.properties")
	return &Connect{JVM: jvm, stack: s, url: "http://" + listen}
}

// Await returns once the worker takes connectors.
func (c *Connect) Await() { c.await(func() error { return c.call(http.MethodGet, "/health", nil) }) }

// Add starts a connector with the settings of the named files.
func (c *Connect) Add(name string, values Values, files ...string) {
	c.Await()
	values["dir"] = filepath.Dir(c.log)
	body, err := json.Marshal(c.stack.properties(values, files...))
	require.NoError(c.t, err)
	require.NoError(c.t, c.call(http.MethodPut, "/connectors/"+name+"/config", body))
}

func (c *Connect) call(method, path string, body []byte) error {
	request, err := http.NewRequest(method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: 2 * time.Minute}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if answer, _ := io.ReadAll(response.Body); !slices.Contains([]int{http.StatusOK, http.StatusCreated}, response.StatusCode) {
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return nil
}
