package main

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"braid/pkg/api"
	"braid/pkg/problem"
)

// schemaName is the file that a starter's first line points editors at.
const schemaName = "pipeline.schema.json"

// pipelineSchema is generated from the definitions that control's parser uses.
//
//go:embed pipeline.schema.json
var pipelineSchema string

func (c *cli) schema() *cobra.Command {
	return &cobra.Command{
		Use: "schema", Short: "Print the pipeline file's JSON Schema, for editors", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) { c.printf("%s", pipelineSchema) },
	}
}

func (c *cli) initFile() *cobra.Command {
	var output string
	var command *cobra.Command
	source, sink := &api.Database{}, &api.Database{}
	request := &api.DraftRequest{Source: source}
	command = c.command("init NAME --source URL", "Write a starter pipeline from a database's tables and foreign keys", 1, 1, func(ctx context.Context, args []string) error {
		request.Name, request.FileName = args[0], cmp.Or(output, args[0]+".yaml")
		if sink.Kind != "" || command.Flags().Changed("sink") {
			request.Sink = sink
		}
		if output == "-" {
			request.FileName = "stdout"
		} else if _, err := os.Lstat(request.FileName); err == nil {
			return problem.New("file.exists", "%s exists, and init replaces no file", request.FileName).WithFix("name a new one after -o")
		}
		response, err := c.Draft(ctx, request)
		if err == nil && output != "-" {
			err = writeNew(request.FileName, response.File.GetText())
		}
		if err != nil {
			return err
		}
		if output != "-" {
			response.Notes = append(response.Notes, writeSchema(filepath.Join(filepath.Dir(request.FileName), schemaName))...)
		}
		return c.show(response, func() { c.printDraft(response, output == "-") })
	})
	command.Example = `  braid init shop --source 'postgres://braid:${BRAID_SECRET_SHOP}@db/shop' --sink 'mongodb://mongo/reports?replicaSet=rs0'
  braid init shop --source '${BRAID_SECRET_SHOP_URL}' --source-kind mysql --table orders`
	flags := command.Flags()
	flags.StringVar(&source.Url, "source", "", "the URL of the database to read, which may have ${BRAID_SECRET_NAME}")
	flags.StringVar(&sink.Url, "sink", "", "the URL of the database to write, or a file sink's folder")
	flags.StringVar(&source.Kind, "source-kind", "", "postgres, mssql, mysql or mongo, if the URL does not say")
	flags.StringVar(&sink.Kind, "sink-kind", "", "mongo, postgres, mysql, starrocks or file, if the URL does not say")
	flags.StringVar(&request.Table, "table", "", "the table to start from; by default the one that leads to the most others")
	flags.StringVarP(&output, "output", "o", "", "a new file to write in place of NAME.yaml, or - for standard output")
	cobra.CheckErr(command.MarkFlagRequired("source"))
	completeFlag(command, "source-kind", "postgres", "mssql", "mysql", "mongo")
	completeFlag(command, "sink-kind", "mongo", "postgres", "mysql", "starrocks", "file")
	return command
}

// writeSchema leaves any file of that name alone. A pipeline works without it, so all that goes wrong is a note.
func writeSchema(name string) (notes []string) {
	if found, err := os.ReadFile(name); err == nil && string(found) != pipelineSchema {
		return []string{name + " is not this release's schema; `braid schema` prints that"}
	} else if err == nil {
		return nil
	}
	if err := writeNew(name, pipelineSchema); err != nil {
		return []string{"editors have no schema: " + problem.As(err).What}
	}
	return nil
}

func (c *cli) printDraft(response *api.DraftResponse, toStdout bool) {
	for _, note := range response.Notes {
		fmt.Fprintln(c.errOut, "note:", note)
	}
	printProblems(c.errOut, "", response.Problems)
	switch name := response.File.GetName(); {
	case toStdout:
		c.printf("%s", response.File.GetText())
	case len(response.Problems) > 0:
		c.printf("Wrote %s. Mend the problems above, then test it with `braid check -f %[1]s`.\n", name)
	default:
		c.printf("Wrote %s. Read it, then run it with `braid apply -f %[1]s`.\n", name)
	}
}
