// Command report turns benchmark results into Markdown tables and a chart.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"braid/test/bench"
)

const (
	chartFile = "benchmarks.svg"
	opening   = "<!-- results -->\n"
	closing   = "<!-- end of results -->\n"
)

func main() {
	page := flag.String("page", "", "a Markdown `file` whose results to replace, with the chart beside it; without one, the tables are printed")
	flag.Parse()
	if err := run(*page, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "report:", err)
		os.Exit(1)
	}
}

func run(page string, files []string) error {
	var all results
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		some, err := bench.Read(bytes.NewReader(text))
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		all = append(all, some...)
	}
	if len(all) == 0 {
		return errors.New("there are no results: name a file that a benchmark's -results wrote")
	}
	tables := all.markdown()
	fmt.Print(tables)
	if page == "" {
		return nil
	}
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	before, rest, _ := bytes.Cut(text, []byte(opening))
	_, after, found := bytes.Cut(rest, []byte(closing))
	if !found {
		return fmt.Errorf("%s needs the lines %q and %q", page, opening, closing)
	}
	return errors.Join(
		os.WriteFile(page, fmt.Appendf(nil, "%s%s\n%s%s%s", before, opening, tables, closing, after), 0o644),
		os.WriteFile(filepath.Join(filepath.Dir(page), chartFile), []byte(chart(all.comparisons())), 0o644))
}
