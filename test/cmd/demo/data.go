package main

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"go.mongodb.org/mongo-driver/v2/bson"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"braid/pkg/api"
	"braid/test/stack"
)

// sampleRows is the number of customers, and of products, in the seed files.
const sampleRows = 6

// load seeds both databases and applies the pipeline, and returns once MongoDB has every order.
func (d *demo) load(ctx context.Context) error {
	if err := d.clearStaleRun(ctx); err != nil {
		return err
	}
	fmt.Println("\n1. Seeding customers and orders in SQL Server, and products in PostgreSQL")
	if err := d.seedCRM(ctx); err != nil {
		return fmt.Errorf("seed SQL Server: %w", err)
	}
	if err := d.seedStore(ctx); err != nil {
		return fmt.Errorf("seed PostgreSQL: %w", err)
	}
	fmt.Println("2. Applying examples/orders/pipeline.yaml, and waiting for its first load")
	if err := d.braid(ctx, "apply", "-f", example("pipeline.yaml")); err != nil {
		return err
	}
	return d.wait(ctx)
}

// clearStaleRun removes an earlier run that cannot go on: one whose pipeline was
// deleted, or whose SQL Server tables are gone, as the simulator's are once it stops.
// Braid rightly refuses to write over what such a run left in MongoDB.
func (d *demo) clearStaleRun(ctx context.Context) error {
	var table sql.NullInt64
	if err := d.crm.QueryRowContext(ctx, "SELECT OBJECT_ID('dbo.Orders')").Scan(&table); err != nil {
		return err
	}
	applied, err := d.applied(ctx)
	if err != nil || applied && table.Valid {
		return err
	}
	if applied {
		fmt.Println("It no longer has the last run's tables, so the example starts afresh.")
		if err := d.braid(ctx, "delete", pipeline); err != nil {
			return err
		}
	}
	return d.orders.Drop(ctx)
}

func (d *demo) applied(ctx context.Context) (bool, error) {
	conn, err := grpc.NewClient(stack.Loopback(d.stack.Ports[stack.Control]), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return false, err
	}
	defer conn.Close()
	status, err := api.NewControlServiceClient(conn).GetStatus(ctx, &api.GetStatusRequest{})
	return slices.ContainsFunc(status.GetPipelines(), func(p *api.PipelineStatus) bool { return p.GetName() == pipeline }), err
}

var batchEnd = regexp.MustCompile(`(?m)^GO\r?$`)

func (d *demo) seedCRM(ctx context.Context) error {
	script, err := os.ReadFile(example("crm.sql"))
	if err != nil {
		return err
	}
	for _, batch := range batchEnd.Split(string(script), -1) {
		if strings.TrimSpace(batch) == "" {
			continue
		}
		if _, err := d.crm.ExecContext(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) seedStore(ctx context.Context) error {
	script, err := os.ReadFile(example("store.sql"))
	if err != nil {
		return err
	}
	conn, err := pgx.Connect(ctx, d.servers.PostgresURL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, string(script))
	return err
}

// keepOrdering places an order every second until ctx ends.
func (d *demo) keepOrdering(ctx context.Context) error {
	fmt.Print("\nPlacing an order every second. Ctrl-C ends that and leaves the stack up.\n\n")
	for tick := time.Tick(time.Second); ctx.Err() == nil; {
		if err := d.placeOrder(ctx); err != nil && ctx.Err() == nil {
			// The user may be stopping servers to see what happens.
			fmt.Println("could not place an order:", err)
		}
		select {
		case <-ctx.Done():
		case <-tick:
		}
	}
	return nil
}

func (d *demo) placeOrder(ctx context.Context) error {
	var last sql.NullInt64
	if err := d.crm.QueryRowContext(ctx, "SELECT MAX(id) FROM dbo.Orders").Scan(&last); err != nil {
		return err
	}
	id, customer, product := last.Int64+1, 1+rand.IntN(sampleRows), 1+rand.IntN(sampleRows)
	_, err := d.crm.ExecContext(ctx, "INSERT INTO dbo.Orders (id, customerid, itemid, quantity) VALUES (@p1, @p2, @p3, @p4)",
		id, customer, product, 1+rand.IntN(9))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	documents := "does not answer"
	if count, err := d.orders.CountDocuments(ctx, bson.D{}); err == nil {
		documents = fmt.Sprintf("has %d documents", count)
	}
	fmt.Printf("placed order %d (customer %d, product %d); MongoDB %s\n", id, customer, product, documents)
	return nil
}
