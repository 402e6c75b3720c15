package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"braid/pkg/api"
)

// completionPatience is how long a press of Tab may wait for control.
const completionPatience = time.Second

// choices picks what a command's second argument can be.
type choices func(*api.ListNamesResponse) []string

func tablesOf(n *api.ListNamesResponse) []string { return n.Tables }

func viewsOf(n *api.ListNamesResponse) []string { return n.Views }

func streamsOf(n *api.ListNamesResponse) []string {
	return slices.Concat(n.Views, n.Tables, n.Topics, n.Sinks)
}

// onPipeline makes a command complete a pipeline's name and then, unless second is nil, something of that pipeline.
// Whatever goes wrong gives no choices and no message, which would land in the middle of the user's line.
func (c *cli) onPipeline(command *cobra.Command, second choices) *cobra.Command {
	command.ValidArgsFunction = func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		request, pick := &api.ListNamesRequest{}, choices((*api.ListNamesResponse).GetPipelines)
		if len(args) > 0 {
			request.Name, pick = args[0], second
		}
		if len(args) > 1 || pick == nil || c.connect() != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(command.Context(), completionPatience)
		defer cancel()
		names, err := c.ListNames(ctx, request)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		// Tabs and line ends part the answer that the shell reads.
		return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(pick(names)))), func(name string) bool {
			return !strings.HasPrefix(name, typed) || strings.ContainsFunc(name, unicode.IsControl)
		}), cobra.ShellCompDirectiveNoFileComp
	}
	return command
}

// requireShell adds the completion command. Left alone, that answers an unknown shell with its help, which the shell would run.
func requireShell(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	command, _, err := root.Find([]string{"completion"})
	cobra.CheckErr(err)
	command.Args, command.RunE = nil, func(*cobra.Command, []string) error { return errors.New("name a shell: bash, zsh or fish") }
}

func completeFlag(command *cobra.Command, flag string, values ...string) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}

// noFiles keeps the shell from offering files as a command's arguments.
func noFiles(command *cobra.Command) *cobra.Command {
	command.ValidArgsFunction = cobra.NoFileCompletions
	return command
}
