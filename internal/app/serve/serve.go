// Package serve is what this module's commands share to run a web server.
package serve

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"path"
	"time"
)

const (
	shutdownTime      = 15 * time.Second
	readHeaderTimeout = 10 * time.Second
	readTimeout       = 2 * time.Minute
	idleTimeout       = 2 * time.Minute
	// maxHeaderBytes has room for the longest query and a token. With net/http's own limit,
	// each connection could hold 1 MiB before any handler has seen it.
	maxHeaderBytes = 64 << 10
)

// Page serves the files of one folder and of the folders directly in it, under any prefix, and allows them no
// script or style but their own.
func Page(files fs.FS, folder string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		parent, name := path.Split(r.URL.Path)
		name = cmp.Or(name, "index.html")
		nested := path.Base(parent) + "/" + name
		if _, err := fs.Stat(files, folder+"/"+nested); err == nil {
			name = nested
		}
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'; form-action 'self'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		http.ServeFileFS(w, r, files, folder+"/"+name)
	})
}

// Run serves until ctx ends, and then lets requests finish, and calls drain to end those that the server does not track.
func Run(ctx context.Context, listener net.Listener, handler http.Handler, drain func(context.Context) error) error {
	server := &http.Server{
		Handler: handler, MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: readHeaderTimeout, ReadTimeout: readTimeout, IdleTimeout: idleTimeout,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTime)
	defer cancel()
	return errors.Join(server.Shutdown(ctx), drain(ctx), server.Close())
}
