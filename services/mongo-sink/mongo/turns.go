package mongo

import (
	"context"
	"math"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/semaphore"

	"braid/pkg/mongodb"
	"braid/pkg/sink"
)

// leastInTurn is the smallest insert that lasts long enough to be interrupted in the server.
const leastInTurn = 500

// turns keeps a collection's large inserts to as many at once as the server has cores.
// They all add to its last page, and spin while one that holds the page waits for a core.
type turns struct {
	counted sync.Once
	*semaphore.Weighted
}

func (w *writer) insertInTurn(ctx context.Context, puts []*sink.Change) error {
	if len(puts) >= leastInTurn {
		w.turns.counted.Do(func() { w.turns.Weighted = semaphore.NewWeighted(w.serverCores()) })
		if err := w.turns.Acquire(ctx, 1); err != nil {
			return err
		}
		defer w.turns.Release(1)
	}
	_, err := w.send(ctx, w.sink.Collection, insert, puts)
	return err
}

// serverCores sets no limit for a user who may not ask.
func (t *target) serverCores() int64 {
	ctx, cancel := context.WithTimeout(context.Background(), mongodb.ConnectWithin)
	defer cancel()
	var host struct {
		System struct {
			Cores int64 `bson:"numCores"`
		}
	}
	if t.admin.RunCommand(ctx, bson.M{"hostInfo": 1}).Decode(&host) != nil || host.System.Cores == 0 {
		return math.MaxInt64
	}
	return max(2, host.System.Cores)
}
