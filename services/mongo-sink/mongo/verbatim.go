package mongo

import (
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"braid/pkg/mongodb"
	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sink"
	"braid/pkg/spec"
)

// verbatim is the codec for the topic of a MongoDB collection, whose rows have their documents' own bytes.
type verbatim struct{}

func (verbatim) ID(dst []byte, key row.Row) []byte {
	return mongodb.AppendID(dst, mongodb.Keys{}.ParseKey(key[0].Str()))
}

// verbatimID returns the ID of a stored document. A key does not tell which type a whole number had.
func verbatimID(document bson.Raw) []byte {
	key := mongodb.Keys{}.Append(nil, mongodb.Document(document).Get("_id"))
	return verbatim{}.ID(nil, row.Row{row.NewString(row.Text, row.Borrow(key))})
}

func (verbatim) Compile(columns []row.Column) sink.Encode {
	at, jsonAt := row.Index(columns, spec.BSONColumn), row.Index(columns, spec.DocumentColumn)
	return func(dst, id []byte, r row.Row) ([]byte, *problem.Error) {
		// A record from before the sink was added has less. The copy that the sink brought about follows it.
		switch start := len(dst); {
		case at >= 0:
			if dst = append(dst, r[at].Str()...); bson.Raw(dst[start:]).Validate() != nil {
				return dst, problem.New("mongo.rejected", "the record's document is not BSON").WithFix("run `braid verify --repair`")
			}
			return dst, nil
		case jsonAt >= 0:
			var document bson.Raw
			if bson.UnmarshalExtJSON([]byte(r[jsonAt].Str()), false, &document) == nil {
				return append(dst, document...), nil
			}
		}
		return bsoncore.BuildDocument(dst, id), nil
	}
}
