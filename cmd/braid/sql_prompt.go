package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"unicode/utf8"

	"golang.org/x/term"

	"braid/pkg/problem"
)

// longestLine is where the line editor stops taking characters.
const longestLine = 4096

// prompt reads statements at a terminal, with editing and history. A mistake does not end it, and an interrupt ends only the statement.
func (s *sqlSession) prompt(ctx context.Context) error {
	ctx, stop := signal.NotifyContext(context.WithoutCancel(ctx), syscall.SIGTERM)
	defer stop()
	fmt.Fprintln(s.errOut, "End each statement with a semicolon. Ctrl-C ends a query, and exit or Ctrl-D leaves.")
	keys := &keyboard{in: bufio.NewReader(s.in), Writer: s.errOut}
	terminal := term.NewTerminal(keys, "")
	for !s.exited {
		if terminal.SetPrompt("   -> "); s.pending.Len() == 0 {
			terminal.SetPrompt("ksql> ")
			s.linesRun = 0
		}
		line, err := readLine(ctx, terminal, s.in.(*os.File))
		switch {
		case errors.Is(err, io.EOF):
			fmt.Fprintln(s.errOut)
			return nil
		case err != nil:
			return err
		case keys.cancelled:
			keys.cancelled = false
			s.pending.Reset()
			continue
		case utf8.RuneCountInString(line) >= longestLine:
			s.fail(problem.List{problem.New("cli.long_line", "the prompt takes lines of under %d characters", longestLine).WithFix("break the line, or use a file")})
			s.pending.Reset()
			continue
		}
		statement, stop := signal.NotifyContext(ctx, os.Interrupt)
		if err := s.addLine(statement, line); err != nil && statement.Err() != nil {
			fmt.Fprintln(s.errOut, "\nInterrupted.")
		} else if err != nil {
			s.fail(s.explainError(err))
		}
		stop()
	}
	return nil
}

// readLine has the terminal in raw mode only while it reads, so that Ctrl-C is a signal at all other times.
func readLine(ctx context.Context, terminal *term.Terminal, in *os.File) (string, error) {
	fd := int(in.Fd())
	was, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(fd, was) }() // if this fails, the terminal has gone
	if width, height, err := term.GetSize(fd); err == nil && width > 0 {
		if err := terminal.SetSize(width, height); err != nil {
			return "", err
		}
	}
	return await(ctx, terminal.ReadLine)
}

// keyboard makes Ctrl-C give up the line, where the line editor would end the input.
type keyboard struct {
	io.Writer
	in        *bufio.Reader
	cancelled bool
}

func (k *keyboard) Read(p []byte) (int, error) {
	const ctrlC = 3
	key, err := k.in.ReadByte()
	if err != nil {
		return 0, err
	}
	switch key {
	case ctrlC:
		key, k.cancelled = '\r', true
	case '\t':
		key = ' ' // the editor would drop it, and join two words
	}
	return copy(p, []byte{key}), nil
}
