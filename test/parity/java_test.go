package parity

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/pkg/format"
	"braid/pkg/registry"
	"braid/test/harness"
	"braid/test/peers"
)

// oracle gathers questions for testdata/Oracle.java, so that one JVM answers them all.
type oracle struct {
	questions bytes.Buffer
	checks    []func(answer any)
}

func (o *oracle) ask(verb, a, b string, check func(answer any)) {
	spell := func(word string) string { return base64.StdEncoding.EncodeToString([]byte(word)) }
	fmt.Fprintln(&o.questions, spell(verb), spell(a), spell(b))
	o.checks = append(o.checks, check)
}

func (o *oracle) run(t *testing.T) {
	home, err := peers.Install()
	require.NoError(t, err)
	// The Avro library comes with MongoDB's connector.
	jars := filepath.Join(home, "connect", "*") + ":" + filepath.Join(home, "plugins", "mongodb", "*")
	cmd := exec.CommandContext(t.Context(), harness.Tool(t, "java"), "-XX:TieredStopAtLevel=1", "-Dstdout.encoding=UTF-8",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", jars, "testdata/Oracle.java")
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = &o.questions, &stderr
	out, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	answers := strings.Split(strings.TrimSpace(string(out)), "\n")
	require.Len(t, answers, len(o.checks))
	for i, check := range o.checks {
		check(parse(t, answers[i]))
	}
}

func get(t *testing.T, address, accept string) string {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	require.NoError(t, err)
	request.Header.Set("Accept", accept)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, "%s", text)
	return string(text)
}

func half(m *kafka.Message, part string) []byte {
	if part == "key" {
		return m.Key
	}
	return m.Value
}

// content spells a key, or what an event says of its row.
func content(part string, payload any) string {
	if event, _ := payload.(object); part == "value" {
		payload = []any{event["op"], event["before"], event["after"]}
	}
	return canonical(payload)
}

func (w *world) testJavaReads(t *testing.T) {
	var java oracle
	for table := range tables {
		avroTopic := w.topic(writer{"braid", format.Avro}, table)
		proxied := parse(t, get(t, w.ProxyURL+"/topics/"+avroTopic+"/partitions/0/messages?offset=0&count=100", "application/vnd.kafka.avro.v2+json")).([]any)
		require.Len(t, proxied, len(w.records[avroTopic]))
		for i := range proxied {
			for _, part := range []string{"key", "value"} {
				in := func(f format.Encoding) string {
					return string(half(w.records[w.topic(writer{"braid", f}, table)][i], part))
				}
				if in(format.Avro) == "" {
					continue
				}
				where, withSchema := fmt.Sprintf("the %s of record %d of %s", part, i, table), parse(t, in(format.JSONSchema)).(object)
				java.ask("connect", "true", in(format.JSONSchema), func(again any) {
					assert.Equal(t, canonical(withSchema), canonical(again), where)
				})
				java.ask("connect", "false", in(format.JSON), func(again any) {
					// Without a schema, it takes any number that is not a long for a double.
					if table != "types" {
						assert.Equal(t, canonical(parse(t, in(format.JSON))), canonical(again), where)
					}
				})
				id := binary.BigEndian.Uint32([]byte(in(format.Avro)[1:]))
				schema := get(t, fmt.Sprintf("%s/schemas/ids/%d/schema", w.RegistryURL, id), registry.MediaType)
				java.ask("avro", schema, in(format.Avro)[5:], func(read any) {
					assert.Equal(t, canonical(read.(object)["avro"]), canonical(proxied[i].(object)[part]), "%s, from the REST proxy", where)
					assert.Equal(t, content(part, withSchema["payload"]), content(part, read.(object)["connect"]), "%s, in Avro", where)
				})
			}
		}
	}
	java.run(t)
}

func TestCompatibilityIsJavas(t *testing.T) {
	needJava(t)
	var java oracle
	schemas := strings.Split(strings.TrimSpace(readFile(t, "testdata/schemas")), "\n")
	for _, reader := range schemas {
		next, err := registry.ParseSchema(reader)
		require.NoError(t, err)
		for _, written := range schemas {
			conflicts := registry.Level("BACKWARD").Conflicts(next, []registry.Version{{Schema: written}})
			java.ask("reads", reader, written, func(reads any) {
				const decimal, rescaled = `"decimal"`, `"scale":3`
				if strings.Contains(reader, decimal) && strings.Contains(written, decimal) && strings.Contains(reader, rescaled) != strings.Contains(written, rescaled) {
					reads = false // Java would give every value another size
				}
				assert.Equal(t, reads, len(conflicts) == 0, "whether %s reads %s: %s", reader, written, conflicts)
			})
		}
	}
	java.run(t)
}
