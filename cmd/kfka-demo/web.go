package main

import (
	"context"
	"embed"
	"fmt"
	"io"
	"net"
	"net/http"

	"golang.org/x/sync/errgroup"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/internal/app/serve"
	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkahttp"
	"github.com/kfka-go/eventlog/predicate"
)

//go:embed chat
var chatFiles embed.FS

func serveChat(ctx context.Context, f flags, out io.Writer) error {
	return withManager(ctx, f.DB, func(m *kfka.Manager) error {
		chat := predicate.Topic("chat")
		authorize := func(*http.Request) (kfkahttp.Grant, error) { return kfkahttp.Grant{Read: &chat, Publish: &chat}, nil }
		api, err := kfkahttp.NewHandler(m, authorize)
		if err != nil {
			return err
		}
		return servePage(ctx, f.Port, api, serve.Page(chatFiles, "chat"), func(address net.Addr) {
			fmt.Fprintf(out, "Open http://%s/ in two windows, and reload one. Ctrl-C ends the demo.\n", address)
		})
	})
}

func serveConsole(ctx context.Context, f flags, out io.Writer) error {
	return withManager(ctx, f.DB, func(m *kfka.Manager) error {
		db, dialect, err := dburl.OpenDB(f.DB)
		if err != nil {
			return err
		}
		defer db.Close()
		api, err := kfkahttp.NewHandler(m, kfkahttp.AllowAll, kfkahttp.WithDatabaseChecks(db, dialect, demoLog))
		if err != nil {
			return err
		}
		both, ctx := errgroup.WithContext(ctx)
		both.Go(func() error { return runShop(ctx, m) })
		both.Go(func() error {
			return servePage(ctx, f.Port, api, kfkahttp.Console(), func(address net.Addr) {
				fmt.Fprintf(out, "Open http://%s/ and find out why order-mailer fails. Ctrl-C ends the demo.\n", address)
			})
		})
		return both.Wait()
	})
}

// servePage serves a page with the API below it, until ctx ends.
func servePage(ctx context.Context, port int, api *kfkahttp.Handler, page http.Handler, announce func(net.Addr)) error {
	mux := http.NewServeMux()
	mux.Handle("/v1/", api)
	mux.Handle("/", page)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return err
	}
	announce(listener.Addr())
	return serve.Run(ctx, listener, serve.LoopbackOnly(mux), api.Shutdown)
}
