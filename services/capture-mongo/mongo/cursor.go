package mongo

import (
	"context"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"braid/pkg/mongodb"
)

// cursor gives a query's results in the server's own batches. The driver's
// cursors allocate for each document, and do not say where a batch of a change stream ends.
type cursor struct {
	db      *mongo.Database
	session *mongo.Session
	// id is 0 once the server has no more.
	id         int64
	collection string
	// batch is the last reply's array of documents, which is never overwritten, and token its resume token.
	batch mongodb.Value
	token string
}

// query runs a command that opens a cursor, which then has its first batch.
func (s *source) query(ctx context.Context, database string, command bson.D) (*cursor, error) {
	session, err := s.client.StartSession(options.Session().SetCausalConsistency(false))
	if err != nil {
		return nil, err
	}
	c := &cursor{db: s.client.Database(database), session: session}
	if err := c.run(ctx, command, "firstBatch"); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// more gets the next batch. size and wait may be 0; only a change stream waits.
func (c *cursor) more(ctx context.Context, size int, wait time.Duration) error {
	command := bson.D{{Key: "getMore", Value: c.id}, {Key: "collection", Value: c.collection}}
	if size > 0 {
		command = append(command, bson.E{Key: "batchSize", Value: size})
	}
	if wait > 0 {
		command = append(command, bson.E{Key: "maxTimeMS", Value: wait.Milliseconds()})
	}
	return c.run(ctx, command, "nextBatch")
}

func (c *cursor) run(ctx context.Context, command bson.D, batch string) error {
	// The driver would send a deadline as maxTimeMS, which means something else to getMore.
	timeless, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	raw, err := c.db.RunCommand(mongo.NewSessionContext(timeless, c.session), command).Raw()
	if err != nil {
		return err
	}
	reply := mongodb.Document(raw).Get("cursor")
	c.id, c.batch, c.token = reply.Get("id").Int(), reply.Get(batch), reply.Get("postBatchResumeToken", "_data").Str()
	if c.collection == "" {
		_, collection, _ := strings.Cut(reply.Get("ns").Str(), ".")
		c.collection = strings.Clone(collection)
	}
	return nil
}

// each passes every document on until f returns false, and closes the cursor.
func (c *cursor) each(ctx context.Context, f func(document mongodb.Value) bool) error {
	defer c.close()
	for {
		for m := c.batch.Members(); m.Next(); {
			if !f(m.Value) {
				return nil
			}
		}
		if c.id == 0 {
			return nil
		}
		if err := c.more(ctx, 0, 0); err != nil {
			return err
		}
	}
}

// scan is query and each.
func (s *source) scan(ctx context.Context, database string, command bson.D, f func(document mongodb.Value) bool) error {
	c, err := s.query(ctx, database, command)
	if err != nil {
		return err
	}
	return c.each(ctx, f)
}

func (c *cursor) close() {
	if c.id != 0 {
		mongodb.Tidy(func(ctx context.Context) error {
			kill := bson.D{{Key: "killCursors", Value: c.collection}, {Key: "cursors", Value: bson.A{c.id}}}
			return c.db.RunCommand(mongo.NewSessionContext(ctx, c.session), kill).Err()
		})
	}
	mongodb.EndSession(c.session)
}
