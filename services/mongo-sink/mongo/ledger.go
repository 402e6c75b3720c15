package mongo

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/google/uuid"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"braid/pkg/mongodb"
	"braid/pkg/sink"
)

// entryID is the _id of a collection's ledger, which has no partition, or of one of its checkpoints.
type entryID struct {
	Collection string `json:"collection"`
	Partition  *int32 `json:"partition,omitempty"`
}

type storedCheckpoint struct {
	sink.Checkpoint `bson:",inline"`
	// Session is the last claimant's, so that the next can end a transaction that it left open.
	Session bson.Raw `json:"session,omitempty"`
	// Replica is the same in the checkpoints whose writers may share a transaction.
	Replica bson.ObjectID `json:"replica,omitempty"`
}

func (t *target) ledgerID() entryID { return entryID{Collection: t.sink.Collection} }

func (t *target) checkpointID(partition int32) entryID { return entryID{t.sink.Collection, &partition} }

// allCheckpoints is a range of the _id index, since all the sinks of a database keep their entries together.
func (t *target) allCheckpoints() bson.M {
	return bson.M{"_id": bson.M{"$gte": t.checkpointID(0), "$lte": t.checkpointID(math.MaxInt32)}}
}

func (t *target) readCheckpoints(ctx context.Context, filter bson.M) (stored []storedCheckpoint, err error) {
	cursor, err := t.checkpoints.Find(ctx, filter, options.Find().SetSort(idOnly))
	if err == nil {
		err = cursor.All(ctx, &stored)
	}
	return stored, err
}

func (t *target) State(ctx context.Context) (state sink.State, err error) {
	err = t.ask(ctx, "read checkpoints", func(ctx context.Context) error {
		err := t.checkpoints.FindOne(ctx, bson.M{"_id": t.ledgerID()}).Decode(&state.Ledger)
		if err != nil && !errors.Is(err, mongo.ErrNoDocuments) {
			return err
		}
		stored, err := t.readCheckpoints(ctx, t.allCheckpoints())
		if err != nil {
			return err
		}
		for _, c := range stored {
			state.Checkpoints = append(state.Checkpoints, c.Checkpoint)
		}
		collection, err := t.describe(ctx, t.sink.Collection)
		if collection != nil && collection.UUID != nil {
			state.TargetID = uuid.UUID(collection.UUID.Data).String()
		}
		return err
	})
	return state, err
}

func (t *target) Store(ctx context.Context, old *sink.Ledger, next sink.Ledger) error {
	return t.ask(ctx, "store checkpoints", func(ctx context.Context) error {
		newMarks, spentMarks := next.Marks(old)
		if newMarks {
			if err := t.create(ctx, marksName(next.Round)); err != nil {
				return err
			}
		}
		err := t.takeOver(ctx, func(ctx context.Context) error { return t.replaceLedger(ctx, old, next) })
		switch {
		case newMarks && errors.Is(err, sink.ErrFenced):
			return errors.Join(err, t.dropMarks(ctx, next.Round))
		case err == nil && spentMarks:
			return t.dropMarks(ctx, old.Round)
		}
		return err
	})
}

// dropMarks sends no deadline, so the server finishes the drop even if it outlasts the wait.
func (t *target) dropMarks(ctx context.Context, round string) error {
	drop, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer time.AfterFunc(answerWithin, cancel).Stop()
	return t.db.Collection(marksName(round)).Drop(drop)
}

func (t *target) replaceLedger(ctx context.Context, old *sink.Ledger, next sink.Ledger) error {
	filter := bson.M{"_id": t.ledgerID(), "revision": ""}
	if old != nil {
		filter["revision"] = old.Revision
	}
	result, err := t.checkpoints.ReplaceOne(ctx, filter, next, options.Replace().SetUpsert(old == nil))
	if mongodb.HasCode(err, codeDuplicateKey) || err == nil && result.MatchedCount+result.UpsertedCount == 0 {
		return sink.ErrFenced
	} else if err != nil {
		return err
	}
	var models []mongo.WriteModel
	for partition := range int32(next.Basis.Partitions) {
		start := sink.Checkpoint{Version: next.Version, Partition: partition, Written: time.Now()}
		models = append(models, mongo.NewUpdateOneModel().SetUpsert(true).
			SetFilter(bson.M{"_id": t.checkpointID(partition)}).SetUpdate(bson.M{"$setOnInsert": start}))
	}
	models = append(models, mongo.NewUpdateManyModel().SetFilter(t.allCheckpoints()).SetUpdate(bson.M{"$set": bson.M{"revision": next.Revision}}))
	_, err = t.checkpoints.BulkWrite(ctx, models)
	return err
}

// holder matches a checkpoint for as long as nobody has fenced its claimant.
func (t *target) holder(l *sink.Ledger, c *sink.Checkpoint) bson.M {
	return bson.M{"_id": t.checkpointID(c.Partition), "revision": l.Revision, "epoch": c.Epoch}
}

func (t *target) Claim(ctx context.Context, l sink.Ledger, c sink.Checkpoint) (sink.Writer, sink.Checkpoint, error) {
	session, err := t.client.StartSession()
	if err != nil {
		return nil, c, t.explain("start a session", err)
	}
	var claimed storedCheckpoint
	err = t.ask(ctx, "claim a checkpoint", func(ctx context.Context) error {
		return t.evicting(ctx, session, t.holder(&l, &c), func() error {
			claim := bson.M{"$inc": bson.M{"epoch": 1}, "$set": bson.M{"session": session.ID(), "replica": t.replica}}
			return t.checkpoints.FindOneAndUpdate(mongo.NewSessionContext(ctx, session), t.holder(&l, &c), claim,
				options.FindOneAndUpdate().SetReturnDocument(options.After)).Decode(&claimed)
		})
	})
	if err != nil {
		abandon(session)
		if errors.Is(err, mongo.ErrNoDocuments) {
			err = sink.ErrFenced
		}
		return nil, c, err
	}
	return &writer{target: t, session: session, ledger: l}, claimed.Checkpoint, nil
}

func (t *target) TearDown(ctx context.Context, l sink.Ledger) error {
	return t.ask(ctx, "remove checkpoints", func(ctx context.Context) error {
		err := t.takeOver(ctx, func(ctx context.Context) error {
			_, err := t.checkpoints.DeleteMany(ctx, bson.M{"$or": []bson.M{{"_id": t.ledgerID()}, t.allCheckpoints()}})
			return err
		})
		if err != nil {
			return err
		}
		return t.dropMarks(ctx, l.Round)
	})
}
