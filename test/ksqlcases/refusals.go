package main

import (
	"fmt"
	"regexp"
	"strings"

	"braid/pkg/problem"
)

// reasons pairs the gist of one of ksqlDB's errors with Braid's code and words for the same reason.
var reasons = []struct{ theirs, code, ours string }{
	{`must include the .*(key column|expression|join)|Key missing from projection`, "sql.key_not_selected", ""},
	{`key column .*more than once`, "sql.key_selected_twice", ""},
	{`contains no value columns`, "sql.no_values", "selects only its key"},
	{`Invalid result type`, "sql.result_kind", ""},
	{`not part of GROUP BY`, "sql.not_grouped", "must appear in GROUP BY"},
	{`GROUP BY requires .*aggregate`, "sql.not_grouped", "needs an aggregate"},
	{`requires a GROUP BY|does not support aggregate|Aggregate functions can not be nested`, "sql.not_grouped", "cannot be used here"},
	{`Duplicate (GROUP|PARTITION) BY|Cannot partition by .*more than once`, "sql.bad_key", "twice"},
	{`Duplicate .*columns?`, "sql.duplicate_column", ""},
	{`is ambiguous`, "sql.ambiguous_name", "is ambiguous"},
	{`column .*cannot be resolved`, "sql.unknown_column", ""},
	{`Can't find any functions`, "sql.unknown_function", ""},
	{`does not accept parameters`, "sql.type_mismatch", "there is no function"},
	{`Cannot compare|Comparison with NULL|Unsupported arithmetic|Error processing expression`, "sql.type_mismatch", "there is no operator"},
	{`Cast of .* not supported`, "sql.type_mismatch", "cannot cast"},
	{`Invalid Case expression\. Type.* 'WHEN'|WHEN operand`, "sql.type_mismatch", "WHEN needs"},
	{`Invalid Case expression`, "sql.type_mismatch", "CASE "},
	{`Can't infer a type of null`, "sql.type_mismatch", "just NULL"},
	{`operator does not exist`, "sql.type_mismatch", "IN cannot match"},
	{`invalid input syntax for type`, "sql.bad_literal", ""},
	{`types don't match`, "sql.type_mismatch", "is joined to"},
	{`Cannot repartition a TABLE.*join|require to join on the .*primary key`, "sql.bad_join", "only on its primary key"},
	{`Cannot repartition a TABLE`, "sql.bad_key", "only a stream"},
	{`Invalid join order`, "sql.bad_join", "joined to the stream"},
	{`Invalid join type`, "sql.bad_join", "(RIGHT|FULL) JOIN"},
	{`Unsupported join expression|only equality join|Only equality join|multiple conditions`, "sql.bad_join", "one equality"},
	{`Invalid comparison expression|Each side of the join must`, "sql.bad_join", "on one side"},
	{`Tables require a PRIMARY KEY`, "sql.no_key", ""},
	{`'KAFKA' format (only supports|does not support)|format does not support schema`, "sql.bad_setting", "cannot have the format"},
	{`DECIMAL (precision|scale) must`, "sql.unknown_type", "a DECIMAL needs"},
	{`with the same name already exists`, "sql.exists", ""},
	{`^[^ ]+ does not exist`, "sql.unknown_table", "no stream or table"},
	{`Invalid config variable\(s\) in the WITH clause`, "sql.bad_setting", "there is no setting"},
	{`Unknown format`, "sql.bad_setting", "there is no format"},
	{`'PRIMARY KEY' column\. Please use|'KEY' column\. Please use`, "sql.bad_key", "PRIMARY KEY"},
	{`Reserved column name|reserved column name`, "sql.unsupported", "cannot be written"},
	{`Could not find field`, "sql.unknown_column", "has no field"},
	{`Expected STRUCT type`, "sql.type_mismatch", "has no fields"},
	{`Type error in (WHERE|HAVING)`, "sql.type_mismatch", "needs a BOOLEAN"},
}

// stumble finds the token at which ksqlDB's parser stopped, in its message.
var stumble = regexp.MustCompile(`(?:(?:mismatched|extraneous) input|Syntax error at or near) '(.+?)'(?: |$)`)

// checkRefusal returns nil if Braid's reason is the one in ksqlDB's message.
func checkRefusal(message string, err error) error {
	p := problem.As(err)
	if token := stumble.FindStringSubmatch(message); token != nil && p != nil && p.Code == "sql.syntax" {
		if atEnd := token[1] == ";" || token[1] == "<EOF>"; strings.EqualFold(p.What, "unexpected "+token[1]) || atEnd && strings.Contains(p.What, "ends too soon") {
			return nil
		}
	}
	for _, r := range reasons {
		if p != nil && p.Code == r.code && regexp.MustCompile("(?s)"+r.theirs).MatchString(message) && regexp.MustCompile(r.ours).MatchString(p.What) {
			return nil
		}
	}
	return fmt.Errorf("refused, but not known to be for ksqlDB's reason %q: %w", message, err)
}
