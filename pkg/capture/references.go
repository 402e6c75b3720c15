package capture

import (
	"context"

	"braid/pkg/api"
)

// Referrer is a Source whose tables can have foreign keys.
type Referrer interface {
	// References lists those that the user can see. The columns of one key come together, in its order.
	References(ctx context.Context) ([]Reference, error)
}

// Reference is one column of a foreign key.
type Reference struct {
	// Key tells the foreign key from the others of its table.
	Key                  string
	Table, Parent        TableName
	Column, ParentColumn string
}

func (n TableName) message() *api.TableName { return &api.TableName{Schema: n.Schema, Name: n.Name} }

func foreignKeys(ctx context.Context, db Source) (keys []*api.ForeignKey, err error) {
	referrer, ok := db.(Referrer)
	if !ok {
		return nil, nil
	}
	references, err := referrer.References(ctx)
	for i, r := range references {
		if i == 0 || r.Key != references[i-1].Key || r.Table != references[i-1].Table {
			keys = append(keys, &api.ForeignKey{Table: r.Table.message(), Parent: r.Parent.message()})
		}
		key := keys[len(keys)-1]
		key.Columns, key.ParentColumns = append(key.Columns, r.Column), append(key.ParentColumns, r.ParentColumn)
	}
	return keys, err
}
