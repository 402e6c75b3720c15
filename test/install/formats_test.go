package install

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"braid/pkg/store"
	"braid/test/stack"
)

var storedVersion = regexp.MustCompile(`"version":\d+,`)

func newer(text string) string { return storedVersion.ReplaceAllString(text, `"version":99,`) }

func unversioned(text string) string { return storedVersion.ReplaceAllString(text, "") }

// refusal matches the line that refuses something as too new.
func refusal(what string) string {
	return regexp.QuoteMeta(what) + ` is stored in format 99, and Braid \S+ reads up to format \d+ \[format\.newer\]\n\s+fix: run the newer release`
}

// Each step puts a newer format in one kind of place, sees it refused and left
// as it is, and then sees the same data open without any version.
func TestNewerFormatsAreRefusedAndUnversionedOnesOpen(t *testing.T) {
	t.Parallel()
	e := newEstate(t)
	e.trySinks(true)
	e.trySinks(false)
	e.tryPositions()
	e.tryDeadLetters()
	e.tryCatalog()
	e.tryJoinerCache()
	e.requireAllRight()
	e.tryRegistry()
}

func (e *estate) statusSays(patterns ...string) {
	e.t.Helper()
	eventuallySays(e.t, func() string { return e.Braid("status").Output() }, patterns...)
}

func (e *estate) trySinks(ledgers bool) {
	e.MustBraid("pause", e.Name)
	// A batch that was cut short may commit a moment later, and a stopped service has none.
	sinks := []string{stack.MongoSink, stack.SQLSink, stack.FileSink}
	for _, service := range sinks {
		e.Service(service).Stop()
	}
	var want, got []string
	for _, x := range e.bookkeeping(ledgers) {
		require.Regexp(e.t, storedVersion, x.text)
		x.replace(newer(x.text))
		want = append(want, newer(x.text))
	}
	for _, service := range sinks {
		e.Service(service).Start()
	}
	e.addNote()
	e.MustBraid("resume", e.Name)
	e.statusSays(refusal("complete"), refusal("nested"), refusal("grouped"), refusal("in_postgres"), refusal("in_mysql"), refusal("in_starrocks"), refusal("in_files"))
	e.MustBraid("pause", e.Name)

	e.requireNotes(e.notes - 1)
	for _, x := range e.bookkeeping(ledgers) {
		got = append(got, x.text)
		x.replace(unversioned(x.text))
	}
	require.Equal(e.t, want, got)
	e.MustBraid("resume", e.Name)
	e.Settle()
	e.requireNotes(e.notes)
}

func (e *estate) tryPositions() {
	const future = `{"version":99,"position":{"another":"shape"}}`
	var topics, refusals []string
	e.MustBraid("pause", e.Name)
	for _, source := range []string{"db", "crm", "cinema", "docs"} {
		topic := e.Prefix + "." + e.Name + ".source." + source + ".position"
		topics, refusals = append(topics, topic), append(refusals, refusal("the position in topic "+topic))
		e.Servers.Produce(topic, "position", future)
	}
	e.addNote()
	e.MustBraid("resume", e.Name)
	e.statusSays(refusals...)
	e.MustBraid("pause", e.Name)

	e.requireNotes(e.notes - 1)
	// Each capture has read its topic to the end, so no transaction is still hiding a record.
	for _, topic := range topics {
		records := e.Servers.ReadTopic(topic)
		require.Equal(e.t, future, string(records[len(records)-1].Value))
		own := records[len(records)-2]
		require.Regexp(e.t, storedVersion, string(own.Value))
		e.Servers.Produce(topic, string(own.Key), unversioned(string(own.Value)))
	}
	e.MustBraid("resume", e.Name)
	e.Settle()
	e.requireNotes(e.notes)
}

func (e *estate) tryDeadLetters() {
	topic := e.Prefix + "." + e.Name + ".deadletters"
	e.Servers.Produce(topic, "letter", `{"version":99,"size":"another type"}`)
	for _, args := range [][]string{{"deadletters", e.Name}, {"deadletters", e.Name, "--discard"}} {
		eventuallySays(e.t, func() string { return e.Braid(args...).Output() }, refusal("of "+topic))
	}
	e.Servers.Produce(topic, "letter", `{"unit":"sink.earlier","key":"an old key","problem":{"code":"a.b","what":"an old cause"}}`)
	eventuallySays(e.t, func() string { return e.Braid("deadletters", e.Name).Output() }, "an old cause")
	e.Servers.Produce(topic, "letter", "")
}

func (e *estate) tryCatalog() {
	topic := e.Prefix + ".catalog"
	latest := func() map[string]string {
		entries := map[string]string{}
		for _, m := range e.Servers.ReadTopic(topic) {
			entries[string(m.Key)] = string(m.Value)
		}
		return entries
	}
	was := latest()
	keys := []string{"pipeline/" + e.Name, "member/" + e.Service(stack.FileSink).Addr, "load/" + e.Name + ".db.public.orders/0"}
	refuse := func(key string) {
		require.Regexp(e.t, storedVersion, was[key], key)
		e.Servers.Produce(topic, key, newer(was[key]))
		e.statusSays(refusal("entry " + key + " of topic " + topic))
	}
	// A capture that starts records any load that it does not find, as once compaction has left only the newer one.
	e.Servers.Produce(topic, keys[2], "")
	refuse(keys[2])
	capture := e.Service(stack.CapturePostgres)
	capture.Stop()
	capture.Start()
	eventuallySays(e.t, capture.Log, `"ERROR".*format\.newer.*entry load/`)

	refuse(keys[1])
	refuse(keys[0])
	paused := e.Braid("pause", e.Name)
	require.Equal(e.t, 1, paused.Code)
	require.Contains(e.t, paused.Output(), "[format.newer]")

	now := latest()
	for _, key := range keys {
		require.Equal(e.t, newer(was[key]), now[key])
		e.Servers.Produce(topic, key, unversioned(was[key]))
	}
	e.MustBraid("pause", e.Name)
	e.MustBraid("resume", e.Name)
	e.addNote()
	e.Settle()
	e.requireNotes(e.notes)
}

// A cache of another layout is not refused, but made again.
func (e *estate) tryJoinerCache() {
	joiner := e.Service(stack.Joiner)
	joiner.Stop()
	dirs := glob(e.t, joiner.DataDir, "*/*/*.view.complete.*")
	require.NotEmpty(e.t, dirs)
	for _, dir := range dirs {
		changeLayout(e.t, dir)
		require.NoError(e.t, os.WriteFile(filepath.Join(dir, "witness"), nil, 0o600))
	}
	e.DB.Exec("UPDATE customers SET name = 'while the joiner was down'")
	joiner.Start()
	e.Settle()
	require.Empty(e.t, glob(e.t, joiner.DataDir, "*/*/*/witness"))
}

// changeLayout makes a stage's cache say that its layout is another, which its identity starts with.
func changeLayout(t *testing.T, dir string) {
	cache, err := store.Open(nil, dir)
	require.NoError(t, err)
	const identity = `"Identity":"`
	var key, value []byte
	for first := range 256 {
		for k, v := range cache.Scan([]byte{byte(first)}) {
			if bytes.Contains(v, []byte(identity)) {
				key, value = bytes.Clone(k), []byte(strings.Replace(string(v), identity, identity+"99", 1))
			}
		}
	}
	require.NotNil(t, key, "the cache in %s has no position", dir)
	cache.Set(key, value)
	require.NoError(t, cache.Commit())
	require.NoError(t, cache.Close())
}

// The registry's log cannot be read past a newer record, so this comes last.
func (e *estate) tryRegistry() {
	e.Servers.Produce(e.Prefix+".schemas", "command", `{"format":99,"action":{}}`)
	result := e.NewReplica(stack.Joiner).Run(nil)
	require.Equal(e.t, 1, result.Code)
	require.Regexp(e.t, `registry\.newer_format.*format 99`, result.Output())
}
