package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestGauges(t *testing.T) {
	var history gauges
	for _, c := range []struct {
		second  int64
		step    step
		percent int64
		label   string
	}{
		{0, step{name: "a\x1b[H"}, -1, "a?[H"},
		// What was done before the first look says nothing of the rate.
		{0, step{name: "a", rows: 5000, estimate: 20000}, 25, "a: 5,000 of about 20,000 rows (25%)"},
		{2, step{name: "a", rows: 7000, estimate: 20000}, 35, "a: 7,000 of about 20,000 rows (35%), 1,000/s, 13s left"},
		{12, step{name: "a", rows: 7010, estimate: 20000}, 35, "a: 7,010 of about 20,000 rows (35%), 1/s, 3h37m left"},
		{22, step{name: "a", rows: 7010, estimate: 20000}, 35, "a: 7,010 of about 20,000 rows (35%)"},
		{23, step{name: "a", rows: 10, estimate: 20000}, 0, "a: 10 of about 20,000 rows (0%)"},
		{24, step{name: "a", rows: 30010, estimate: 20000}, -1, "a: 30,010 rows, 30,000/s"},
		// A backlog has a time left only while it shrinks.
		{30, step{name: "b", behind: 100, rate: 50}, 0, "b: 100 behind, 50/s"},
		{31, step{name: "b", behind: 1000, rate: 50}, 0, "b: 1,000 behind, 50/s"},
		{41, step{name: "b", behind: 900, rate: 50}, 10, "b: 900 behind, 50/s, 1m30s left"},
	} {
		got := history.read(time.Unix(c.second, 0), []step{c.step})[0]
		assert.Equal(t, c.label, got.label())
		assert.Equal(t, c.percent, got.percent, c.label)
	}
}

func TestForemostPrefersStepsThatHaveBegun(t *testing.T) {
	steps := []step{{name: "a"}, {name: "b"}, {name: "c", rows: 1}, {name: "d"}}
	var labels []string
	for _, r := range foremost(new(gauges).read(time.Now(), steps), steps, 2) {
		labels = append(labels, r.name)
	}
	assert.Equal(t, []string{"a", "c", "and 2 more"}, labels)
}

func TestLinesAreSeldom(t *testing.T) {
	var out strings.Builder
	began := time.Now()
	log := &lines{out: &out, due: time.Now().Add(time.Hour)}
	log.show([]reading{{name: "too soon"}})
	for _, name := range []string{"due", "due"} {
		log.due = time.Now()
		log.show([]reading{{name: name}})
	}
	log.show([]reading{{name: "changed"}})
	assert.Equal(t, "due\nchanged\n", out.String())
	assert.False(t, log.due.Before(began.Add(linesEvery)))
}
