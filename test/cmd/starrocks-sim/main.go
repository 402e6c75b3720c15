// Command starrocks-sim runs the StarRocks simulator. The password of its user root is STARROCKS_PASSWORD.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"

	"braid/test/starrockssim"
)

func main() {
	sql := flag.String("sql", "127.0.0.1:9030", "the `address` for SQL")
	http := flag.String("http", "127.0.0.1:8030", "the `address` for Stream Load")
	flag.Parse()
	server, err := starrockssim.Start(*sql, *http, os.Getenv("STARROCKS_PASSWORD"))
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	<-ctx.Done()
}
