package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
)

func TestOwnCases(t *testing.T) {
	var report strings.Builder
	if _, failed, err := runFolder("testdata", &report); err != nil || failed > 0 {
		t.Fatalf("%v\n%s", err, &report)
	}
}

func TestKSQLDBCases(t *testing.T) {
	const dir = "../../../shared/data/ksql-cases"
	if _, err := os.Stat(dir); err != nil {
		t.Skipf("there is no folder %s", dir)
	}
	var report strings.Builder
	if passed, failed, err := runFolder(dir, &report); err != nil || 100*passed < 95*(passed+failed) {
		t.Fatalf("%d passed, %d failed: %v\n%s", passed, failed, err, &report)
	}
}

func TestWrongExpectationsFail(t *testing.T) {
	const declare = `"CREATE STREAM s (k INT KEY, v INT) WITH (kafka_topic='s', format='JSON');"`
	const copied = `"statements": [` + declare + `, "CREATE STREAM o AS SELECT * FROM s;"], "inputs": [{"topic": "s", "key": 1, "value": {"v": 2}}]`
	const counted = `"statements": [` + declare + `, "CREATE TABLE o AS SELECT k, COUNT(*) n FROM s GROUP BY k;"], "inputs": [{"topic": "s", "key": 1, "value": {}}]`
	for _, text := range []string{
		copied + `, "outputs": [{"topic": "O", "key": 1, "value": {"V": 3}}]`,
		copied + `, "outputs": [{"topic": "O", "key": 2, "value": {"V": 2}}]`,
		copied + `, "outputs": [{"topic": "O", "key": 1, "value": {}}]`,
		copied + `, "outputs": [{"topic": "O", "key": 1, "value": {"V": 2}}, {"topic": "O", "key": 1, "value": {"V": 2}}]`,
		copied + `, "outputs": [{"topic": "P", "key": 1, "value": {"V": 2}}]`,
		copied + `, "outputs": []`,
		copied + `, "expectedException": {"message": "Invalid result type."}`,
		counted + `, "outputs": [{"topic": "O", "key": 1, "value": {"N": 1}}, {"topic": "O", "key": 1, "value": null}]`,
		`"statements": [` + declare + `]`,
		`"statements": ["SELECT a b c FROM s WHERE a IN ();"], "expectedException": {"message": "mismatched input ')' expecting"}`,
		`"statements": [` + declare + `, "CREATE STREAM o AS SELECT v FROM s;"], "expectedException": {"message": "Invalid result type."}`,
	} {
		var c testCase
		if err := json.Unmarshal([]byte("{"+text+"}"), &c); err != nil {
			t.Fatal(err)
		}
		if c.check() == nil {
			t.Errorf("this passes: %s", text)
		}
	}
}
