// Package oracle judges a collection by PostgreSQL's own answer to a query.
// It shares no code with the product.
package oracle

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

// shown is how many differences an error spells out.
const shown = 5

// Compare returns an error unless the collection's documents, less their _id,
// are the query's rows. Numbers compare by value and members in any order.
func Compare(ctx context.Context, db *pgxpool.Pool, query string, collection *mongo.Collection) error {
	surplus := map[string]int{}
	rows, err := db.Query(ctx, "SELECT to_json(q)::text FROM ("+query+") q")
	if err != nil {
		return err
	}
	for rows.Next() {
		decoder := json.NewDecoder(bytes.NewReader(rows.RawValues()[0]))
		decoder.UseNumber()
		var value any
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		surplus[fromJSON(value)]--
	}
	if err := rows.Err(); err != nil {
		return err
	}
	cursor, err := collection.Find(ctx, bson.D{})
	if err != nil {
		return err
	}
	defer cursor.Close(ctx)
	for cursor.Next(ctx) {
		surplus[fromDocument(cursor.Current, "_id")]++
	}
	if err := cursor.Err(); err != nil {
		return err
	}
	var differences []string
	for doc, n := range surplus {
		if n != 0 {
			differences = append(differences, fmt.Sprintf("%.1000s (%+d)", doc, n))
		}
	}
	if len(differences) == 0 {
		return nil
	}
	slices.Sort(differences)
	return fmt.Errorf("%d documents are extra (+) or missing (-) in %s:\n%s",
		len(differences), collection.Name(), strings.Join(differences[:min(shown, len(differences))], "\n"))
}

func object(members []string) string {
	slices.Sort(members)
	return "{" + strings.Join(members, " ") + "}"
}

func number(text string) string {
	if !strings.ContainsAny(text, ".eE") {
		return text
	}
	if exact, ok := new(big.Rat).SetString(text); ok {
		return exact.RatString()
	}
	return strconv.Quote(text)
}

func fromJSON(value any) string {
	var parts []string
	switch v := value.(type) {
	case map[string]any:
		for name, member := range v {
			parts = append(parts, name+":"+fromJSON(member))
		}
		return object(parts)
	case []any:
		for _, item := range v {
			parts = append(parts, fromJSON(item))
		}
		return fmt.Sprint(parts)
	case json.Number:
		return number(v.String())
	case string:
		return strconv.Quote(v)
	default:
		return fmt.Sprint(v)
	}
}

func fromDocument(doc bson.Raw, skip string) string {
	var parts []string
	elements, _ := doc.Elements() // the driver has validated it
	for _, e := range elements {
		if e.Key() != skip {
			parts = append(parts, e.Key()+":"+fromBSON(e.Value()))
		}
	}
	return object(parts)
}

func fromBSON(v bson.RawValue) string {
	switch v.Type {
	case bson.TypeEmbeddedDocument:
		return fromDocument(v.Document(), "")
	case bson.TypeArray:
		var parts []string
		items, _ := v.Array().Values()
		for _, item := range items {
			parts = append(parts, fromBSON(item))
		}
		return fmt.Sprint(parts)
	case bson.TypeInt32, bson.TypeInt64:
		return strconv.FormatInt(v.AsInt64(), 10)
	case bson.TypeDouble:
		return number(strconv.FormatFloat(v.Double(), 'g', -1, 64))
	case bson.TypeDecimal128:
		return number(v.Decimal128().String())
	case bson.TypeString:
		return strconv.Quote(v.StringValue())
	case bson.TypeDateTime:
		return strconv.Quote(v.Time().UTC().Format("2006-01-02T15:04:05.999"))
	case bson.TypeBoolean:
		return fmt.Sprint(v.Boolean())
	case bson.TypeNull:
		return fmt.Sprint(nil)
	default:
		return v.String()
	}
}
