package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"braid/pkg/api"
	"braid/pkg/problem"
)

// sqlSession is one run of `braid sql`.
type sqlSession struct {
	*cli
	// name is the input's, and linesRun how many of its lines came before pending, which is the start of a statement.
	name       string
	linesRun   uint32
	pending    strings.Builder
	properties map[string]string
	exited     bool
}

func (c *cli) sql() *cobra.Command {
	var name, text string
	command := c.command("sql [FILE]", "Run ksql statements from a prompt, a file or standard input", 0, 1, func(ctx context.Context, args []string) error {
		s := &sqlSession{cli: c}
		switch file := cmp.Or(name, args[0]); {
		case name != "" && args[0] != "" || file != "" && text != "":
			return problem.New("cli.usage", "the statements can come from only one place").WithFix("give one file, or -e")
		case text != "":
			s.pending.WriteString(text)
		case file != "" && file != "-":
			script, err := c.readText(file)
			if err != nil {
				return err
			}
			s.name = script.Name
			s.pending.WriteString(script.Text)
		case isTerminal(c.in):
			return s.prompt(ctx)
		default:
			return s.readLines(ctx)
		}
		return s.execute(ctx, false)
	})
	command.Flags().StringVarP(&name, "file", "f", "", "the script, or - for standard input")
	command.Flags().StringVarP(&text, "execute", "e", "", "the statements themselves")
	return command
}

// readText is readFile for any kind of file.
func (c *cli) readText(name string) (*api.TextFile, error) {
	file, err := c.readFile(name)
	if p := problem.As(err); p != nil {
		return nil, p.WithFix("name a file that you can read")
	}
	return &api.TextFile{Name: file.GetName(), Text: file.GetText()}, err
}

// readLines runs each statement of standard input as soon as it is whole, so that a program can hold a conversation.
func (s *sqlSession) readLines(ctx context.Context) error {
	s.name = "stdin"
	lines := bufio.NewScanner(transform.NewReader(s.in, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	lines.Buffer(nil, mostRead)
	for !s.exited {
		more, err := await(ctx, func() (bool, error) { return lines.Scan(), lines.Err() })
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			return problem.New("file.unreadable", "standard input: %v", err).WithFix("give it statements as lines of text")
		case !more:
			return s.execute(ctx, false)
		}
		if err := s.addLine(ctx, lines.Text()); err != nil {
			return err
		}
	}
	return nil
}

// await returns what a read gives, unless ctx ends first.
func await[T any](ctx context.Context, read func() (T, error)) (value T, err error) {
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

// addLine runs the pending text if this line completes it. Only control knows the grammar, so it is asked at each semicolon.
func (s *sqlSession) addLine(ctx context.Context, line string) error {
	word := strings.ToLower(strings.TrimSpace(line))
	if s.pending.Len() == 0 && (word == "" || strings.HasPrefix(word, "--") && !strings.Contains(word, "\r")) {
		s.linesRun++
		return nil
	}
	if s.exited = s.pending.Len() == 0 && (word == "exit" || word == "quit"); s.exited {
		return nil
	}
	if s.pending.WriteString(line + "\n"); !strings.Contains(line, ";") && s.pending.Len() < mostRead {
		return nil
	}
	return s.execute(ctx, true)
}

// execute runs the pending text and shows what comes of it. If it is partial and ends inside a statement, it stays pending.
func (s *sqlSession) execute(ctx context.Context, partial bool) error {
	text, incomplete := strings.ToValidUTF8(s.pending.String(), "\ufffd"), false
	defer func() {
		if !incomplete {
			s.linesRun += uint32(strings.Count(text, "\n"))
			s.pending.Reset()
		}
	}()
	if strings.TrimSpace(text) == "" {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := api.NewStatementServiceClient(s.conn).Execute(ctx, &api.ExecuteRequest{
		Script: &api.TextFile{Name: s.name, Text: text}, Properties: s.properties, LinesBefore: s.linesRun, Partial: partial,
	})
	var results resultPrinter = &textResults{cli: s.cli}
	if s.json {
		results = jsonResults{s.cli}
	}
	for err == nil {
		var response *api.ExecuteResponse
		if response, err = stream.Recv(); err != nil {
			break
		}
		if set := response.GetProperties(); set != nil {
			s.properties = set.Values
		}
		incomplete, s.exited = response.GetIncomplete(), response.GetExit()
		err = results.print(response)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
