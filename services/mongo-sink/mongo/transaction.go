package mongo

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"braid/pkg/bus"
	"braid/pkg/mongodb"
)

// transact runs f in one transaction, which takes its concerns from the client.
func transact(ctx context.Context, session *mongo.Session, f func(context.Context) error) error {
	if err := session.StartTransaction(); err != nil {
		return err
	}
	if err := f(mongo.NewSessionContext(ctx, session)); err != nil {
		mongodb.Tidy(session.AbortTransaction)
		return err
	}
	return session.CommitTransaction(ctx)
}

// mayYetSucceed reports whether the server says that a transaction was aborted, and is worth repeating.
func mayYetSucceed(err error) bool {
	aborted := hasLabel(err, "TransientTransactionError") || mongodb.HasCode(err, codeInterrupted) && !hasLabel(err, "UnknownTransactionCommitResult")
	return aborted && hasServerAnswer(err)
}

// persist repeats a transaction for as long as it may yet succeed. A commit whose
// outcome is unknown is not repeated: whoever claims the checkpoint next finds out.
func persist(ctx context.Context, try func() error) error {
	for wait := time.Millisecond; ; wait = min(2*wait, time.Second/2) {
		if err := try(); !mayYetSucceed(err) || bus.Sleep(ctx, wait) != nil {
			return err
		}
	}
}
