// Command shop is the order service that docs/tutorial.md builds.
package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kfka-go/eventlog/kfka"
	database "github.com/kfka-go/eventlog/store/sqlite"
)

func main() {
	address := flag.String("db", "shop.db", "the database")
	listen := flag.String("listen", "127.0.0.1:8080", "the address to serve on")
	flag.Parse()
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", *listen)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("the shop is at http://%s/", listener.Addr())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, *address, listener)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

type shop struct {
	db     *sql.DB
	events *kfka.Manager
}

const schema = "CREATE TABLE IF NOT EXISTS orders (id VARCHAR(32) PRIMARY KEY, item TEXT, status TEXT)"

func run(ctx context.Context, address string, listener net.Listener) error {
	db, err := database.OpenDB(address)
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return err
	}

	store, err := database.Open(ctx, address)
	if err != nil {
		return err
	}
	defer store.Close()
	events, err := kfka.New(ctx, store)
	if err != nil {
		return err
	}
	defer shutDown(events.Close)

	s := &shop{db: db, events: events}
	return s.serve(ctx, listener)
}

// shutDown gives stop a context of its own, because a signal has cancelled the program's context.
func shutDown(stop func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if err := stop(ctx); err != nil {
		log.Print("shutting down: ", err)
	}
}

// serve runs the consumer and the web server until ctx ends or one of them fails.
func (s *shop) serve(ctx context.Context, listener net.Listener) error {
	routes, err := s.routes()
	if err != nil {
		return err
	}
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.shipPaidOrders(ctx) })
	group.Go(func() error {
		err := server.Serve(listener)
		if errors.Is(err, http.ErrServerClosed) {
			return nil
		}
		return err
	})
	<-ctx.Done()
	shutDown(server.Shutdown)
	return group.Wait()
}
