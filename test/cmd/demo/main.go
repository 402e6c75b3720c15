// Command demo runs examples/orders on a local stack that is up, and shows a change going through it.
package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"braid/test/stack"
)

// These match examples/orders/pipeline.yaml.
const (
	pipeline   = "orders"
	database   = "ordersdb"
	collection = "orders"
)

func main() {
	dir := flag.String("dir", stack.DefaultDir(), "the stack's `folder`")
	keep := flag.Bool("keep", false, "then keep placing orders until interrupted")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *dir, *keep)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

type demo struct {
	stack   *stack.Stack
	servers stack.Addresses
	crm     *sql.DB
	orders  *mongo.Collection
}

func run(ctx context.Context, dir string, keep bool) error {
	s, err := stack.Open(dir)
	if err != nil {
		return err
	}
	for _, name := range s.Names() {
		if s.Process(name).Pid() == 0 && !slices.Contains(stack.OnRequest, name) {
			return fmt.Errorf("%s is not running; 'make demo' starts the stack and then runs this", name)
		}
	}
	d := &demo{stack: s, servers: s.Addresses()}
	if d.crm, err = sql.Open("sqlserver", d.servers.MSSQLURL); err != nil {
		return err
	}
	defer d.crm.Close()
	client, err := mongo.Connect(options.Client().ApplyURI(d.servers.MongoURL))
	if err != nil {
		return err
	}
	defer func() { _ = client.Disconnect(ctx) }()
	d.orders = client.Database(database).Collection(collection)

	fmt.Printf("\n%s\n", d.servers.DescribeMSSQL())
	if err := d.load(ctx); err != nil {
		return err
	}
	if err := d.showChange(ctx); err != nil {
		return err
	}
	fmt.Printf("\nWatch the pipeline in the console:\n\n  %s\n", s.ConsoleURL())
	if keep {
		return d.keepOrdering(ctx)
	}
	fmt.Println("\nThe stack stays up: 'make demo KEEP=1' keeps new orders coming, and 'make down' stops it.")
	return nil
}

func example(file string) string { return filepath.Join(stack.Root(), "examples", "orders", file) }

// braid runs the command line against the stack, and returns what it printed as the error if it fails.
func (d *demo) braid(ctx context.Context, args ...string) error {
	cmd := exec.CommandContext(ctx, filepath.Join(d.stack.Bin, "braid"), args...)
	cmd.Env = d.stack.Env()
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("braid %s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return nil
}

func (d *demo) wait(ctx context.Context) error {
	return d.braid(ctx, "wait", pipeline, "--timeout", "2m")
}

// order is the part of a joined document that the demo works with.
type order struct {
	ID         int    `bson:"orderid"`
	CustomerID int    `bson:"customerid"`
	Name       string `bson:"name"`
	Surname    string `bson:"surname"`
}

// showChange renames a customer, and prints the changed document and what the user can try next.
func (d *demo) showChange(ctx context.Context) error {
	var first order
	err := d.orders.FindOne(ctx, bson.M{"surname": bson.M{"$ne": nil}}, options.FindOne().SetSort(bson.M{"_id": 1})).Decode(&first)
	if errors.Is(err, mongo.ErrNoDocuments) {
		return errors.New("no order has a customer any more; add one, or drop dbo.Customers and dbo.Orders to get the sample data again")
	} else if err != nil {
		return err
	}
	surname := "Lovelace"
	if first.Surname == surname {
		surname = "Byron"
	}
	fmt.Printf("3. Renaming %s %s to %[1]s %[3]s in SQL Server\n", first.Name, first.Surname, surname)
	renamed := time.Now()
	if _, err := d.crm.ExecContext(ctx, "UPDATE dbo.Customers SET surname = @p1 WHERE id = @p2", surname, first.CustomerID); err != nil {
		return err
	}
	if err := d.wait(ctx); err != nil {
		return err
	}
	document, err := d.orders.FindOne(ctx, bson.M{"_id": first.ID}).Raw()
	if err != nil {
		return err
	}
	text, err := bson.MarshalExtJSONIndent(document, false, false, "  ", "  ")
	if err != nil {
		return err
	}
	fmt.Printf("\nOrder %d, as it now is in MongoDB (%s.%s):\n\n  %s\n", first.ID, database, collection, text)

	fmt.Printf(`
Change it yourself, and read it again:

  source %s
  sqlcmd -Q "UPDATE dbo.Customers SET surname = 'King' WHERE id = %d"
  braid wait %s
  mongoexport --quiet --uri "$MONGO_URL" -d %s -c %s -q '{"_id": %d}'

Ask the control service about the pipeline, over gRPC:

  grpcurl -plaintext -d '{"name": "%[3]s"}' "$BRAID_ADDR" braid.v1.ControlService/GetStatus
`, d.stack.EnvFileForShell(), first.CustomerID, pipeline, database, collection, first.ID)

	trace, err := findTrace(ctx, d.servers.JaegerURL, renamed)
	if err != nil {
		return err
	}
	fmt.Printf("\nFollow the rename through %s:\n\n  %s/trace/%s\n", strings.Join(stages, ", "), d.servers.JaegerURL, trace)
	return nil
}
