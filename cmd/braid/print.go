package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"braid/pkg/api"
	"braid/pkg/problem"
)

// show prints a response on one line of JSON if that was asked for, and otherwise calls plain.
func (c *cli) show(response proto.Message, plain func()) error {
	if !c.json {
		plain()
		return nil
	}
	text, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(response)
	if err != nil {
		return err
	}
	// protojson varies its spacing on purpose.
	var line bytes.Buffer
	if err := json.Compact(&line, text); err != nil {
		return err
	}
	_, err = fmt.Fprintln(c.out, line.String())
	return err
}

// say is show for a response that one line sums up.
func (c *cli) say(response proto.Message, format string, args ...any) error {
	return c.show(response, func() { c.printf(format+"\n", args...) })
}

func (c *cli) printf(format string, args ...any) { fmt.Fprintf(c.out, format, args...) }

// fail prints the problems that ended a command.
func (c *cli) fail(problems problem.List) {
	messages := api.NewProblems(problems)
	_ = c.show(&api.Failure{Problems: messages}, func() { printProblems(c.errOut, "", messages) }) // there is nowhere left to report to
}

func printProblems(w io.Writer, indent string, problems []*api.Problem) {
	for _, message := range problems {
		p, start := message.Err(), indent
		if place := p.Place.String(); place != "" {
			start += place + ": "
		}
		fmt.Fprintf(w, "%s%s [%s]\n", start, p.What, p.Code)
		if p.Fix != "" {
			fmt.Fprintf(w, "%s  fix: %s\n", indent, strings.ReplaceAll(p.Fix, "\n", "\n"+indent+"    "))
		}
	}
}

func size(bytes int64) string { return humanize.Bytes(uint64(bytes)) }
