package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// journal merges the JSON logs of the services and of their supervisor, line by line.
type journal struct {
	// Logger is the supervisor's own.
	*slog.Logger
	asJSON bool

	mu  sync.Mutex
	out io.Writer
}

func newJournal(out io.Writer, asJSON bool) *journal {
	j := &journal{out: out, asJSON: asJSON}
	j.Logger = slog.New(slog.NewJSONHandler(j, nil)).With("service", "serve")
	return j
}

// Write takes one line from the Logger.
func (j *journal) Write(line []byte) (int, error) {
	j.pass("serve", line)
	return len(line), nil
}

// pass prints a line that a service wrote, and returns its message.
func (j *journal) pass(service string, line []byte) (message string) {
	line = bytes.TrimRight(line, "\r\n")
	var entry logEntry
	if json.Unmarshal(line, &entry) != nil || entry["msg"] == nil {
		// Such as the trace of a crash.
		line, _ = json.Marshal(map[string]any{"time": time.Now(), "level": "WARN", "service": service, "msg": string(line)}) // plain data
		return j.pass(service, line)
	}
	if message = entry.take("msg"); !j.asJSON {
		line = entry.plain(service, message)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	fmt.Fprintf(j.out, "%s\n", line)
	return message
}

type logEntry map[string]json.RawMessage

// take removes a member, and returns it as text.
func (e logEntry) take(name string) (text string) {
	if json.Unmarshal(e[name], &text) != nil {
		text = string(e[name])
	}
	delete(e, name)
	return text
}

// plain lays the entry out for people, with a problem as the other commands show it.
func (e logEntry) plain(service, message string) []byte {
	at, _ := time.Parse(time.RFC3339Nano, e.take("time")) // slog wrote it
	e.take("service")
	line := fmt.Appendf(nil, "%s %-5s %s: %s", at.Format(time.DateTime), e.take("level"), service, message)
	if cause := e.take("error"); cause != "" {
		line = fmt.Appendf(line, ": %s", cause)
	}
	if code := e.take("code"); code != "" {
		line = fmt.Appendf(line, " [%s]", code)
	}
	fix := e.take("fix")
	for _, name := range slices.Sorted(maps.Keys(e)) {
		line = fmt.Appendf(line, " %s=%s", name, e[name])
	}
	if fix != "" {
		line = fmt.Appendf(line, "\n  fix: %s", fix)
	}
	return []byte(strings.ReplaceAll(string(line), "\n", "\n  "))
}
