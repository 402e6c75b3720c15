// Package sqltest checks views against PostgreSQL's own answers to the same SQL.
//
// TestExpressions compares single expressions over edge values. TestViews runs
// generated queries and histories through the joiner's engine.
//
// SQLTEST_CASES sets how many views are generated, SQLTEST_SEED the seed of the
// first, and SQLTEST_ROWS how many rows each expression is tried on.
package sqltest
