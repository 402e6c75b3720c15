package mongo

import (
	"bytes"
	"context"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"braid/pkg/bus"
	"braid/pkg/mongodb"
)

// The server keeps a dead or frozen process's transaction, and its hold on a
// checkpoint, for a minute. So each session is written down before it starts
// one, and whoever comes next ends it.

// evictEvery is how long a takeover waits behind a transaction before it ends that one too.
const evictEvery = time.Second

// abandon is done with a session that may have been written down. It is not
// ended, because the driver would give its id to another sink, whom an eviction would then hit.
func abandon(session *mongo.Session) {
	if session.TransactionRunning() {
		mongodb.Tidy(session.AbortTransaction)
	}
}

// evict aborts the transactions of the sessions in the entries that match, other than its caller's own.
func (t *target) evict(ctx context.Context, own *mongo.Session, entries bson.M) error {
	stored, err := t.readCheckpoints(ctx, entries)
	if err != nil {
		return err
	}
	var sessions []bson.Raw
	for _, c := range stored {
		if c.Session != nil && !bytes.Equal(c.Session, own.ID()) {
			sessions = append(sessions, c.Session)
		}
	}
	// An empty list would mean all of the user's sessions.
	if len(sessions) == 0 {
		return nil
	}
	return t.admin.RunCommand(ctx, bson.D{{Key: "killSessions", Value: sessions}}).Err()
}

// inTheWay matches the entries whose sessions may hold some checkpoints: their own, those
// that may host a transaction which they share, and those of takeovers.
func (t *target) inTheWay(ctx context.Context, checkpoints bson.M) bson.M {
	entries := []bson.M{checkpoints, {"_id.collection": t.sink.Collection, "_id.takeover": bson.M{"$exists": true}}}
	stored, _ := t.readCheckpoints(ctx, checkpoints) // it is tried again
	for _, c := range stored {
		if !c.Replica.IsZero() {
			entries = append(entries, bson.M{"replica": c.Replica})
		}
	}
	return bson.M{"$or": entries}
}

// evicting evicts the claimants of some checkpoints and calls f. While f is held up it evicts all that may be in its way.
func (t *target) evicting(ctx context.Context, own *mongo.Session, checkpoints bson.M, f func() error) error {
	if err := t.evict(ctx, own, checkpoints); err != nil {
		return err
	}
	waiting, stop := context.WithCancel(ctx)
	var again sync.WaitGroup
	defer again.Wait()
	defer stop()
	again.Go(func() {
		for bus.Sleep(waiting, evictEvery) == nil {
			_ = t.evict(ctx, own, t.inTheWay(ctx, checkpoints)) // if this goes on failing, so does f
		}
	})
	return f()
}

// takeOver runs a transaction that changes all the collection's checkpoints, whoever is writing them.
func (t *target) takeOver(ctx context.Context, change func(context.Context) error) error {
	session, err := t.client.StartSession()
	if err != nil {
		return err
	}
	defer abandon(session)
	id := bson.D{{Key: "collection", Value: t.sink.Collection}, {Key: "takeover", Value: bson.NewObjectID()}}
	if _, err := t.checkpoints.InsertOne(ctx, bson.M{"_id": id, "session": session.ID()}); err != nil {
		return err
	}
	defer mongodb.Tidy(func(ctx context.Context) error {
		_, err := t.checkpoints.DeleteOne(ctx, bson.M{"_id": id})
		return err
	})
	return t.evicting(ctx, session, t.allCheckpoints(), func() error {
		return persist(ctx, func() error {
			err := transact(ctx, session, change)
			if mongodb.HasCode(err, codeWriteConflict) {
				_ = t.evict(ctx, session, t.allCheckpoints()) // a busy writer would win most races
			}
			return err
		})
	})
}
