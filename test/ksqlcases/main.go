// Ksqlcases runs a folder of ksqlDB's query tests through Braid's planner,
// engine and formats, in one process and without servers.
//
//	ksqlcases DIR
//
// It prints each case that fails and why, and then "N passed, M failed". A
// case counts once for each of its formats. Invariant: a case passes only if
// its output, or the reason for its refusal, was compared and agreed.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: ksqlcases DIR")
		os.Exit(2)
	}
	passed, failed, err := runFolder(os.Args[1], os.Stdout)
	if err != nil {
		fmt.Fprintf(os.Stderr, "%v\n  fix: name a folder of ksqlDB's query tests, as in make ksql-cases CASES=DIR\n", err)
		os.Exit(1)
	}
	fmt.Println("Keys and values were compared. Timestamps were not: Braid's records have the time of their writing.")
	fmt.Printf("%d passed, %d failed\n", passed, failed)
}

// testCase is one test of a file.
type testCase struct {
	Name       string   `json:"name"`
	Formats    []string `json:"format"`
	Statements []string `json:"statements"`
	Topics     []struct {
		Name        string          `json:"name"`
		KeySchema   json.RawMessage `json:"keySchema"`
		ValueSchema json.RawMessage `json:"valueSchema"`
	} `json:"topics"`
	Inputs    []record `json:"inputs"`
	Outputs   []record `json:"outputs"`
	Exception *struct {
		Message string `json:"message"`
	} `json:"expectedException"`
}

// record has its key and value as JSON, whatever the topic's formats are.
type record struct {
	Topic string          `json:"topic"`
	Key   json.RawMessage `json:"key"`
	Value json.RawMessage `json:"value"`
}

func runFolder(dir string, report io.Writer) (passed, failed int, err error) {
	if dir, err = filepath.EvalSymlinks(dir); err != nil { // WalkDir follows no links
		return 0, 0, err
	}
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || filepath.Ext(path) != ".json" {
			return err
		}
		cases, err := readCases(path)
		if err != nil {
			failed++
			_, err = fmt.Fprintf(report, "FAIL %s: the file cannot be read: %v\n", entry.Name(), err)
			return err
		}
		for _, c := range cases {
			if why := c.check(); why == nil {
				passed++
			} else {
				failed++
				if _, err := fmt.Fprintf(report, "FAIL %s: %s: %v\n", entry.Name(), c.Name, why); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err == nil && passed+failed == 0 {
		err = fmt.Errorf("%s has no .json files with tests in them", dir)
	}
	return passed, failed, err
}

// readCases returns a file's tests, each once for each of its formats.
func readCases(path string) (cases []testCase, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var file struct {
		Tests []json.RawMessage `json:"tests"`
	}
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &file); err != nil {
		return nil, err
	}
	for _, written := range file.Tests {
		var c testCase
		if err := json.Unmarshal(written, &c); err != nil {
			return nil, err
		}
		if len(c.Formats) == 0 {
			cases = append(cases, c)
		}
		for _, format := range c.Formats {
			var variant testCase
			if err := json.Unmarshal(bytes.ReplaceAll(written, []byte("{FORMAT}"), []byte(format)), &variant); err != nil {
				return nil, err
			}
			variant.Name = strings.Join([]string{c.Name, format}, " - ")
			cases = append(cases, variant)
		}
	}
	return cases, nil
}
