package verify

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/test/harness"
	"braid/test/shop"
	"braid/test/stack"
)

// keepWriting changes rows of every kind, and flips order 1 between two values all the while, until the function that it returns is called.
func keepWriting(t *testing.T, s *shop.Shop) (stop func() int) {
	changes := []string{
		"UPDATE orders SET customerid = 1 + %[1]d %% 200 WHERE id = %[2]d",
		"DELETE FROM orders WHERE id = %[2]d AND %[1]d > 0",
		"INSERT INTO orders VALUES (10000 + %[1]d, 1 + %[2]d %% 200, 1 + %[2]d %% 20, 1)",
		"UPDATE customers SET name = 'renamed %[1]d' WHERE id = %[2]d %% 200",
		"UPDATE orders SET id = 100000 + %[1]d WHERE id = %[2]d",
	}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan int)
	go func() {
		random, n := rand.New(rand.NewPCG(1, 0)), 0
		for ; ctx.Err() == nil; n++ {
			_, err := s.DB.Pool.Exec(context.Background(), fmt.Sprintf(changes[n%len(changes)], n, 2+random.IntN(s.Orders))+
				"; UPDATE orders SET quantity = -quantity WHERE id = 1; SELECT pg_sleep(0.004)")
			assert.NoError(t, err)
		}
		done <- n
	}()
	return sync.OnceValue(func() int {
		cancel()
		return <-done
	})
}

func TestUnderContinuousWrites(t *testing.T) {
	t.Parallel()
	s := newShop(t, 2000, map[string]string{"flat": shop.Orders, "nested": shop.Nested, "grouped": shop.Grouped})
	// The writes never touch this order, its customer or its product.
	s.DB.Exec(`INSERT INTO customers VALUES (9000, 'still', 's', 'u'); INSERT INTO products VALUES (9000, 'p', 'still', 1);
		INSERT INTO orders VALUES (9000, 9000, 9000, 1)`)
	stop := keepWriting(t, s)
	defer stop()
	s.Settle()
	byHand(t, s.Target,
		`{"update": "flat", "updates": [{"q": {"_id": 9000}, "u": {"$set": {"quantity": 2}}}]}`,
		`{"delete": "grouped", "deletes": [{"q": {"_id": "still"}, "limit": 1}]}`,
		`{"insert": "nested", "documents": [{"_id": 9001}]}`)
	// Any other key in this list would be a false alarm.
	assert.ElementsMatch(t, []string{"sink flat: differing 9000 quantity", `sink grouped: missing "still"`, "sink nested: extra 9001"},
		differences(verify(t, s.Deployment, "equal or partly_verified", "--repair").BeforeRepair))
	assert.Positive(t, stop())
	s.Settle()
	s.RequireRight()
}

func TestLeavesNoFilesBehind(t *testing.T) {
	t.Parallel()
	s := newShop(t, 100, map[string]string{"flat": shop.Orders})
	control := s.Service(stack.Control)
	folders := func(want int) func() error {
		return func() error {
			found, err := filepath.Glob(filepath.Join(control.DataDir, "*", "*", "verify"))
			if len(found) != want {
				return fmt.Errorf("there are %d folders: %w", len(found), err)
			}
			return nil
		}
	}
	// A lock holds a verification up at its read of the table.
	lock, err := s.DB.Pool.Begin(t.Context())
	require.NoError(t, err)
	defer lock.Rollback(context.Background()) //nolint:errcheck // it has usually ended
	_, err = lock.Exec(t.Context(), "LOCK orders")
	require.NoError(t, err)
	for _, interrupt := range []func(*os.Process){
		func(caller *os.Process) { require.NoError(t, caller.Kill()) },
		func(*os.Process) { control.Kill(); control.Start() },
	} {
		command := s.Command(t.Context(), "verify", s.Name)
		require.NoError(t, command.Start())
		harness.Eventually(t, folders(1))
		interrupt(command.Process)
		require.Error(t, command.Wait())
		harness.Eventually(t, folders(0))
	}
	require.NoError(t, lock.Rollback(t.Context()))
	verify(t, s.Deployment, "equal")
	require.NoError(t, folders(0)())
}
