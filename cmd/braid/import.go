package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"braid/pkg/api"
	"braid/pkg/problem"
)

func (c *cli) importFiles() *cobra.Command {
	var output string
	request := &api.ImportRequest{}
	command := c.command("import FILE...", "Turn connectors' settings and ksql scripts into a pipeline file", 1, mostImported, func(ctx context.Context, args []string) error {
		for _, name := range args {
			if name == "" {
				continue
			}
			file, err := c.readText(name)
			if err != nil {
				return err
			}
			request.Files = append(request.Files, file)
		}
		response, err := api.NewStatementServiceClient(c.conn).Import(ctx, request)
		if err == nil && output != "" {
			err = writeNew(output, response.PipelineFile)
		}
		if err != nil {
			return err
		}
		return c.show(response, func() {
			if output == "" {
				c.printf("%s", response.PipelineFile)
			}
			for _, note := range response.Notes {
				fmt.Fprintln(c.errOut, "note:", note)
			}
			if len(response.Secrets) > 0 {
				fmt.Fprintln(c.errOut, "Give the services that connect these passwords:", strings.Join(response.Secrets, ", "))
			}
			if output != "" {
				c.printf("Wrote %s. Test it with `braid check -f %[1]s`.\n", output)
			}
		})
	})
	command.Flags().StringVar(&request.Name, "name", "imported", "the pipeline's name")
	command.Flags().StringVarP(&output, "output", "o", "", "a new file to write, in place of standard output")
	return command
}

// mostImported bounds the files of one import.
const mostImported = 1000

// writeNew never replaces a file, which may have been edited since.
func writeNew(name, text string) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err == nil {
		_, err = file.WriteString(text)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return problem.New("file.unwritable", "%v", err).WithFix("name a new file in a folder that you can write to")
	}
	return nil
}
