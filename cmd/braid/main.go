// Braid is the command line: a gRPC client of the control service.
package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"braid/pkg/api"
	"braid/pkg/problem"
	"braid/pkg/release"
	"braid/pkg/rpc"
)

// The exit codes.
const (
	exitProblem     = 1
	exitUsage       = 2
	exitUnreachable = 3
	exitTimeout     = 4
	exitInterrupted = 130
)

// errShown ends a command that has already said what is wrong.
var errShown = errors.New("the problems were shown")

// cli is one run of the command.
type cli struct {
	api.ControlServiceClient
	conn        *grpc.ClientConn
	security    rpc.Security
	address     string
	json        bool
	in          io.Reader
	out, errOut io.Writer
	// began says that the arguments were accepted.
	began bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := (&cli{in: os.Stdin, out: os.Stdout, errOut: os.Stderr}).run(ctx, os.Args[1:])
	stop()
	os.Exit(code)
}

func (c *cli) run(ctx context.Context, args []string) int {
	root := &cobra.Command{
		Use: "braid",
		Long: `Braid keeps a MongoDB collection, a SQL table or files equal to a SQL query over live databases.

Start with "braid serve", and then "braid init" in another terminal.
BRAID_ADDR names the control service, and BRAID_TOKEN holds its token if it has one.
Exit codes: 0 done, 1 a problem, 2 wrong usage, 3 control is out of reach, 4 timed out.`,
		SilenceErrors: true, SilenceUsage: true, Version: release.String(),
	}
	root.SetVersionTemplate("braid {{.Version}}\n")
	root.PersistentFlags().BoolVar(&c.json, "json", false, "print JSON")
	root.PersistentFlags().StringVar(&c.address, "addr", cmp.Or(os.Getenv("BRAID_ADDR"), controlAddress), "control's host:port, in place of BRAID_ADDR")
	root.AddCommand(noFiles(c.initFile()), noFiles(c.schema()), noFiles(c.check()), noFiles(c.apply()))
	for _, command := range []*cobra.Command{c.status(), c.wait(), c.verify(), c.pause(), c.resume(), c.delete(), c.deadLetters()} {
		root.AddCommand(c.onPipeline(command, nil))
	}
	root.AddCommand(c.onPipeline(c.snapshot(), tablesOf), c.onPipeline(c.tail(), streamsOf), c.onPipeline(c.explain(), viewsOf))
	root.AddCommand(c.sql(), c.importFiles())
	root.AddCommand(c.serve())
	root.SetArgs(args)
	root.SetOut(c.out)
	root.SetErr(c.errOut)
	requireShell(root)
	command, err := root.ExecuteContextC(ctx)
	if c.conn != nil {
		defer c.conn.Close()
	}
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		return exitInterrupted
	case errors.Is(err, errShown):
		return exitProblem
	case !c.began:
		c.fail(problem.List{problem.New("cli.usage", "%v", err).WithFix("usage: %s; see `%s --help`", command.UseLine(), command.CommandPath())})
		return exitUsage
	}
	problems := c.explainError(err)
	c.fail(problems)
	return cmp.Or(map[string]int{"cli.usage": exitUsage, "control.unreachable": exitUnreachable, "wait.timeout": exitTimeout}[problems[0].Code], exitProblem)
}

// command returns a command that takes from least to most arguments and calls control. Those left out are empty.
func (c *cli) command(use, short string, least, most int, do func(ctx context.Context, args []string) error) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: argumentCount(least, most), RunE: func(command *cobra.Command, args []string) error {
		c.began = true
		if err := c.connect(); err != nil {
			return err
		}
		return do(command.Context(), append(args, make([]string, most-len(args))...))
	}}
}

// argumentCount does not repeat the arguments, since one may be a URL with a password.
func argumentCount(least, most int) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return errors.New("an argument is missing")
		case len(args) > most:
			return errors.New("there are too many arguments")
		}
		return nil
	}
}

// connect prepares the client. The first call makes the connection.
func (c *cli) connect() (err error) {
	if c.security, err = rpc.SecurityFromEnv(); err != nil {
		return err
	}
	if c.conn, err = c.security.Dial(c.address); err == nil {
		c.ControlServiceClient = api.NewControlServiceClient(c.conn)
	}
	return err
}

func (c *cli) explainError(err error) problem.List {
	if err = api.FromStatus(err); problem.As(err) != nil {
		return problem.All(err, "")
	}
	s := status.Convert(err)
	p := problem.New("control.failed", "%s", s.Message())
	switch {
	case s.Code() == codes.Unauthenticated:
		p.Code = "control.unauthenticated"
	case s.Code() == codes.Unimplemented:
		p = problem.New("control.unreachable", "the service at %s is not Braid's control", c.address).WithFix("set BRAID_ADDR to control's host:port")
	case s.Code() == codes.Unavailable && c.conn.GetState() != connectivity.Ready:
		cause, fix := c.security.Unreachable(err)
		p = problem.New("control.unreachable", "cannot reach control at %s: %s", c.address, cause).
			WithFix("%s", cmp.Or(fix, "start it with `braid serve`, or set BRAID_ADDR to its host:port"))
	}
	return problem.List{p}
}
