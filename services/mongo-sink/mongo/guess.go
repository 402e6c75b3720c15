package mongo

import (
	"bytes"
	"context"
	"errors"
	"sort"

	"braid/pkg/sink"
)

// leastGuess is the fewest documents for which guessing whether they are new saves more than a wrong guess costs.
const leastGuess = 16

// errNotNew aborts a transaction that took documents to be new. The next try does not.
var errNotNew = errors.New("an insert was refused")

// novelty is how many of some documents are new. An insert is several times
// faster than a replace, and a replace that need not insert takes a shorter path in the server.
type novelty int

const (
	allNew novelty = iota
	someNew
	noneNew
)

func noveltyOf(added, all int) novelty {
	switch added {
	case all:
		return allNew
	case 0:
		return noneNew
	}
	return someNew
}

// guess is how a writer's last batches turned out. A wrong one only costs a second try.
// Where keys are serial, the new documents are those beyond the highest key so far.
type guess struct {
	highest        []byte
	within, beyond novelty
	loaded         bool
}

// passed notes a batch, and whether the load had ended before it.
func (g *guess) passed(puts []*sink.Change, loaded bool) {
	if len(puts) > 0 && bytes.Compare(puts[len(puts)-1].Order(), g.highest) > 0 {
		g.highest = append(g.highest[:0], puts[len(puts)-1].Order()...)
	}
	if loaded && !g.loaded && g.within == allNew {
		g.within = noneNew
	}
	g.loaded = loaded
}

// put stores documents, in the quickest way that is likely to work.
func (w *writer) put(ctx context.Context, puts []*sink.Change) error {
	within := len(puts)
	if within >= leastGuess {
		within = sort.Search(len(puts), func(i int) bool { return bytes.Compare(puts[i].Order(), w.guess.highest) > 0 })
	}
	if err := w.putAs(ctx, puts[:within], &w.guess.within); err != nil {
		return err
	}
	return w.putAs(ctx, puts[within:], &w.guess.beyond)
}

func (w *writer) putAs(ctx context.Context, puts []*sink.Change, expected *novelty) error {
	guesses := len(puts) >= leastGuess
	switch {
	case guesses && *expected == allNew:
		err := w.insertInTurn(ctx, puts)
		if _, refused := errors.AsType[*refusal](err); refused {
			*expected, err = someNew, errNotNew
		}
		return err
	case guesses && *expected == noneNew:
		if done, err := w.send(ctx, w.sink.Collection, overwrite, puts); err != nil || done.matched == len(puts) {
			return err
		}
	}
	done, err := w.send(ctx, w.sink.Collection, replace, puts)
	if guesses && err == nil {
		*expected = noveltyOf(len(done.added), len(puts))
	}
	return err
}
