package connect

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-faster/jx"

	"braid/pkg/row"
)

const (
	documentField = "fullDocument"
	deepestStage  = 24
)

var errStageJSON = errors.New("it is not a JSON array of stages, nested at most 24 deep")

// rebaser rewrites stages over change events as stages over their documents.
type rebaser struct {
	// skipsUpdates is set by a $match that lets only inserts through.
	skipsUpdates bool
}

// mongoPipeline returns the stages of "pipeline" as JSON, and whether they let only inserts through.
func (t *translator) mongoPipeline() (stages string, insertsOnly bool) {
	written := t.get("pipeline")
	if written == "" {
		return "", false
	}
	if !strings.Contains(written, `"`) {
		written = strings.ReplaceAll(written, "'", `"`)
	}
	var r rebaser
	var kept []string
	err := errStageJSON
	if d := jx.DecodeStr(written); jx.Valid([]byte(written)) && d.Next() == jx.Array {
		err = d.Arr(func(d *jx.Decoder) error {
			return members(d, func(d *jx.Decoder, name string) error {
				body, err := r.stage(d, name)
				if body != "{}" && body != "[]" {
					kept = append(kept, "{"+quote(name)+":"+body+"}")
				}
				return err
			})
		})
	}
	if err == nil && r.skipsUpdates && len(kept) > 0 {
		err = errors.New("it takes only inserts, and filters or reshapes them too")
	}
	if err != nil {
		for errors.Unwrap(err) != nil { // the library adds to each level
			err = errors.Unwrap(err)
		}
		t.report("pipeline", "pipeline cannot be applied to documents: "+err.Error(),
			"use $match, $project, $addFields, $set and $unset on the fields of fullDocument, and do the rest in a view")
	}
	if len(kept) == 0 {
		return "", r.skipsUpdates
	}
	return "[" + strings.Join(kept, ",") + "]", false
}

func quote(s string) string { return string(row.AppendJSONString(nil, s)) }

func members(d *jx.Decoder, each func(d *jx.Decoder, name string) error) error {
	if d.Next() != jx.Object {
		return errStageJSON
	}
	return d.Obj(each)
}

// object rewrites each member of an object. One whose new name is empty is left out.
func object(d *jx.Decoder, rewrite func(d *jx.Decoder, name string) (newName, value string, err error)) (string, error) {
	var kept []string
	err := members(d, func(d *jx.Decoder, name string) error {
		name, value, err := rewrite(d, name)
		if name != "" {
			kept = append(kept, quote(name)+":"+value)
		}
		return err
	})
	return "{" + strings.Join(kept, ",") + "}", err
}

// array rewrites each item of an array. One that becomes empty is left out.
func array(d *jx.Decoder, rewrite func(d *jx.Decoder) (string, error)) (string, error) {
	if d.Next() != jx.Array {
		return "", errStageJSON
	}
	var kept []string
	err := d.Arr(func(d *jx.Decoder) error {
		item, err := rewrite(d)
		if item != "" {
			kept = append(kept, item)
		}
		return err
	})
	return "[" + strings.Join(kept, ",") + "]", err
}

func raw(d *jx.Decoder) (string, error) {
	text, err := d.Raw()
	return strings.TrimSpace(string(text)), err
}

func notOfDocument(field string) error {
	return fmt.Errorf("it uses %.60q, which is not a field of %s", field, documentField)
}

func (r *rebaser) stage(d *jx.Decoder, name string) (string, error) {
	switch name {
	case "$match":
		return r.query(d, 0, true)
	case "$project", "$addFields", "$set":
		return object(d, func(d *jx.Decoder, field string) (string, string, error) {
			if inner, ours := strings.CutPrefix(field, documentField+"."); ours {
				value, err := expression(d, 0)
				return inner, value, err
			}
			// Keeping or dropping the event's other fields changes no document.
			value, err := raw(d)
			keeps := value == "1" || value == "true"
			if name != "$project" || !keeps && (field == documentField || value != "0" && value != "false") {
				err = notOfDocument(field)
			}
			return "", "", err
		})
	case "$unset":
		unset := func(d *jx.Decoder) (string, error) {
			field, err := d.Str()
			if err != nil || field == documentField {
				return "", errStageJSON
			} else if inner, ours := strings.CutPrefix(field, documentField+"."); ours {
				return quote(inner), nil
			}
			return "", nil
		}
		if d.Next() == jx.Array {
			return array(d, unset)
		}
		field, err := unset(d)
		return "[" + field + "]", err
	}
	return "", fmt.Errorf("it has the stage %.60q", name)
}

// query rewrites a filter. binding says that every event must pass it, which is so outside $or and $nor.
func (r *rebaser) query(d *jx.Decoder, depth int, binding bool) (string, error) {
	if depth > deepestStage {
		return "", errStageJSON
	}
	return object(d, func(d *jx.Decoder, field string) (name, value string, err error) {
		switch inner, ours := strings.CutPrefix(field, documentField+"."); {
		case ours:
			value, err = raw(d)
			return inner, value, err
		case field == "$and" || field == "$or" || field == "$nor":
			value, err = array(d, func(d *jx.Decoder) (string, error) { return r.query(d, depth+2, binding && field == "$and") })
		case field == "$expr":
			value, err = expression(d, depth+1)
		case field == "operationType" && binding:
			return "", "", r.operations(d)
		default:
			err = notOfDocument(field)
		}
		return field, value, err
	})
}

// operations reads a test of operationType, which must let all versions of a document through, or just its first.
func (r *rebaser) operations(d *jx.Decoder) error {
	passes := map[string]bool{"insert": true, "update": true, "replace": true}
	test := func(d *jx.Decoder, operator string) error {
		text, err := raw(d)
		if !slices.Contains([]string{"$eq", "$in", "$ne", "$nin"}, operator) {
			return fmt.Errorf("it tests operationType with %.20q", operator)
		}
		for operation := range passes {
			passes[operation] = passes[operation] && strings.Contains(text, quote(operation)) != strings.HasPrefix(operator, "$n")
		}
		return err
	}
	var err error
	if d.Next() == jx.Object {
		err = d.Obj(test)
	} else {
		err = test(d, "$eq")
	}
	if err == nil && (!passes["insert"] || passes["update"] != passes["replace"]) {
		err = errors.New("its operationType takes neither inserts alone, nor inserts, updates and replaces")
	}
	r.skipsUpdates = r.skipsUpdates || !passes["update"]
	return err
}

func expression(d *jx.Decoder, depth int) (string, error) {
	switch next := d.Next(); {
	case depth > deepestStage:
		return "", errStageJSON
	case next == jx.Array:
		return array(d, func(d *jx.Decoder) (string, error) { return expression(d, depth+1) })
	case next == jx.Object:
		return object(d, func(d *jx.Decoder, name string) (_, value string, err error) {
			if name == "$literal" {
				value, err = raw(d)
			} else {
				value, err = expression(d, depth+1)
			}
			return name, value, err
		})
	case next != jx.String:
		return raw(d)
	}
	text, err := d.Str()
	variable, _, _ := strings.Cut(text, ".")
	switch inner, ours := strings.CutPrefix(text, "$"+documentField+"."); {
	case ours:
		text = "$" + inner
	case text == "$"+documentField:
		text = "$$ROOT"
	case text == "$documentKey._id":
		text = "$" + idField
	case variable == "$$ROOT" || variable == "$$CURRENT" || strings.HasPrefix(text, "$") && !strings.HasPrefix(text, "$$"):
		err = notOfDocument(text)
	}
	return quote(text), err
}
