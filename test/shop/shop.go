// Package shop is a PostgreSQL database of orders, customers and products, and
// a pipeline from it to MongoDB, for end-to-end tests and benchmarks.
package shop

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"braid/test/harness"
	"braid/test/oracle"
)

// Orders is the view of the orders example.
const Orders = `SELECT o.id AS orderid, c.username, c.name, c.surname, o.quantity, o.customerid,
	p.name AS productname, p.brand, p.price
FROM db.public.orders o
LEFT JOIN db.public.customers c ON c.id = o.customerid
LEFT JOIN db.public.products p ON p.id = o.itemid`

// Nested is each customer with her orders, each with its product.
const Nested = `SELECT c.id, c.name,
	COALESCE((SELECT json_agg(json_build_object('id', o.id, 'quantity', o.quantity, 'price', p.price) ORDER BY o.id)
		FROM db.public.orders o LEFT JOIN db.public.products p ON p.id = o.itemid
		WHERE o.customerid = c.id), '[]') AS orders
FROM db.public.customers c`

// Grouped is the sales of each brand.
const Grouped = `SELECT p.brand, count(*) AS orders, sum(o.quantity * p.price) AS revenue, max(o.quantity) AS largest,
	count(DISTINCT o.quantity) AS sizes
FROM db.public.orders o JOIN db.public.products p ON p.id = o.itemid
GROUP BY p.brand`

// Shop is a source, a target and a deployment.
type Shop struct {
	*harness.Deployment
	DB     *harness.PostgresDB
	Target *harness.MongoDB
	// Views are those last applied. Each fills the collection of its name.
	Views map[string]string
	// Orders is how many were seeded. There are a tenth as many customers and a hundredth as many products.
	Orders int
	t      testing.TB
}

// New seeds the database and starts the services, with no pipeline yet.
func New(t testing.TB, servers *harness.Servers, orders int, options ...harness.Option) *Shop {
	t.Helper()
	s := &Shop{DB: servers.Postgres(), Target: servers.Mongo(), Orders: orders, t: t}
	Seed(s.DB, orders)
	s.DB.Exec("CREATE INDEX ON orders (customerid)")
	s.Deployment = servers.Deploy(options...)
	return s
}

// Seed makes and fills the three tables.
func Seed(db *harness.PostgresDB, orders int) {
	s := Shop{Orders: orders}
	db.Exec(fmt.Sprintf(`
		CREATE TABLE customers (id int PRIMARY KEY, name text NOT NULL, surname text NOT NULL, username text NOT NULL, note text);
		CREATE TABLE products (id int PRIMARY KEY, name text NOT NULL, brand text NOT NULL, price numeric(10,2) NOT NULL);
		CREATE TABLE orders (id int PRIMARY KEY, customerid int, itemid int, quantity int NOT NULL);
		INSERT INTO customers SELECT i, 'name ' || i, 'surname ' || i, 'user' || i FROM generate_series(1, %[2]d) i;
		INSERT INTO products SELECT i, 'product ' || i, 'brand ' || i %% 50, i %% 10000 / 100.0 FROM generate_series(1, %[3]d) i;
		INSERT INTO orders SELECT i, 1 + abs(hashint4(i)::bigint) %% %[2]d, 1 + abs(hashint4(-i)::bigint) %% %[3]d, 1 + i %% 9
			FROM generate_series(1, %[1]d) i;
		ANALYZE customers, products, orders`, orders, s.Customers(), s.Products()))
}

// Customers returns how many were seeded.
func (s *Shop) Customers() int { return max(1, s.Orders/10) }

// Products returns how many were seeded.
func (s *Shop) Products() int { return max(1, s.Orders/100) }

// Pipeline returns the file for the views, which may read each other.
func (s *Shop) Pipeline(views map[string]string) string {
	var queries, sinks string
	for _, name := range slices.Sorted(maps.Keys(views)) {
		queries += fmt.Sprintf("  %s: %s\n", name, strconv.Quote(views[name]))
		sinks += fmt.Sprintf("  %s: {from: %[1]s, mongo: {url: %q, database: %s, collection: %[1]s}}\n", name, s.Target.URL, s.Target.Name)
	}
	return fmt.Sprintf("name: %s\nsources:\n  db: {postgres: {url: %q}}\nviews:\n%ssinks:\n%s", s.Name, s.DB.URL, queries, sinks)
}

// ApplyViews applies the pipeline with these views, and does not wait.
func (s *Shop) ApplyViews(views map[string]string, flags ...string) {
	s.t.Helper()
	s.Views = views
	s.Apply(s.Pipeline(views), flags...)
}

// Settle runs `braid wait`.
func (s *Shop) Settle() {
	s.t.Helper()
	s.Wait(s.Name)
}

// RequireRight fails the test unless, on the first read, each collection is PostgreSQL's answer to its view.
func (s *Shop) RequireRight() {
	s.t.Helper()
	var with []string
	for _, name := range slices.Sorted(maps.Keys(s.Views)) {
		with = append(with, fmt.Sprintf("%s AS (%s)", name, strings.ReplaceAll(s.Views[name], "db.public.", "public.")))
	}
	for name := range s.Views {
		query := "WITH RECURSIVE " + strings.Join(with, ", ") + " SELECT * FROM " + name
		require.NoError(s.t, oracle.Compare(context.Background(), s.DB.Pool, query, s.Target.DB.Collection(name)))
	}
}

// Write makes seeded changes of every kind, one after another, until the
// function that it returns is called. That returns how many were made.
func (s *Shop) Write(seed uint64) (stop func() int) {
	random := rand.New(rand.NewPCG(seed, 0))
	stopped, done := make(chan struct{}), make(chan int)
	go func() {
		for n := 0; ; n++ {
			select {
			case <-stopped:
				done <- n
				return
			default:
				if _, err := s.DB.Pool.Exec(context.Background(), s.change(random, n)+"; SELECT pg_sleep(0.01)"); err != nil {
					s.t.Errorf("change %d: %v", n, err)
				}
			}
		}
	}()
	stop = sync.OnceValue(func() int {
		close(stopped)
		return <-done
	})
	s.t.Cleanup(func() { stop() })
	return stop
}

func (s *Shop) change(random *rand.Rand, n int) string {
	order, other := 1+random.IntN(s.Orders+100), 1+random.IntN(s.Orders+100)
	customer, product := 1+random.IntN(s.Customers()+10), 1+random.IntN(s.Products())
	switch random.IntN(10) {
	case 0:
		return fmt.Sprintf("DELETE FROM orders WHERE id = %d", order)
	case 1:
		return fmt.Sprintf("UPDATE orders SET id = %d WHERE id = %d AND NOT EXISTS (SELECT FROM orders WHERE id = %[1]d)", other, order)
	case 2:
		return fmt.Sprintf("UPDATE orders SET customerid = nullif(%d, 1) WHERE id = %d", customer, order)
	case 3:
		return fmt.Sprintf("DELETE FROM customers WHERE id = %d", customer)
	case 4, 5:
		return fmt.Sprintf("INSERT INTO customers VALUES (%d, 'late %d', 's', 'u') ON CONFLICT (id) DO UPDATE SET name = 'renamed %[2]d'", customer, n)
	case 6:
		return fmt.Sprintf("UPDATE products SET price = %d.25, brand = 'brand %d' WHERE id = %d", n%1000, n%50, product)
	default:
		return fmt.Sprintf("INSERT INTO orders VALUES (%d, %d, %d, %d) ON CONFLICT (id) DO UPDATE SET quantity = %[4]d", order, customer, product, n%20)
	}
}
