// Package mssql tests the SQL Server source through the capture interface,
// against the server that MSSQL_URL names or else an in-process simulator.
package mssql
