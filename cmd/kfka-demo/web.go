package main

import (
	"context"
	"embed"
	"fmt"
	"io"
	"net"
	"net/http"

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
		api, err := kfkahttp.NewHandler(m, func(*http.Request) (kfkahttp.Grant, error) { return kfkahttp.Grant{Read: &chat, Publish: &chat}, nil })
		if err != nil {
			return err
		}
		mux := http.NewServeMux()
		mux.Handle("/v1/", api)
		mux.Handle("/", serve.Page(chatFiles, "chat"))
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", f.Port))
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "Open http://%s/ in two windows, and reload one. Ctrl-C ends the demo.\n", listener.Addr())
		return serve.Run(ctx, listener, serve.LoopbackOnly(mux), api.Shutdown)
	})
}
