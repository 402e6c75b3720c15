// Command mssql-sim serves an in-memory SQL Server simulator until it is interrupted.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"braid/test/mssqlsim"
)

func main() {
	var config mssqlsim.Config
	flag.StringVar(&config.Listen, "listen", "127.0.0.1:1433", "`address` to listen on")
	flag.StringVar(&config.Password, "password", "", "`password` of the login sa (required)")
	flag.DurationVar(&config.ScanInterval, "scan-interval", 200*time.Millisecond, "pause between the capture job's scans of the log")
	flag.Parse()
	if err := serve(config); err != nil {
		fmt.Fprintln(os.Stderr, "mssql-sim:", err)
		os.Exit(1)
	}
}

func serve(config mssqlsim.Config) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	server, err := mssqlsim.Start(config)
	if err != nil {
		return err
	}
	defer server.Close()
	fmt.Println("SQL Server simulator listening on", server.Addr())
	<-ctx.Done()
	return nil
}
