package kfkahttp

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/kfka-go/eventlog/internal/app/answer"
	"github.com/kfka-go/eventlog/internal/base/watermark"
)

// streams counts the open streams, and ends them at a shutdown.
type streams struct {
	limit int
	pacer pacer

	mu      sync.Mutex
	open    map[*context.CancelFunc]*http.Server
	stopped map[*http.Server]bool // has an entry for each server that is watched; nil stands for all
	begun   int64
	ended   watermark.Mark
}

// enter returns the context of a new stream, and a function to call at its end.
func (s *streams) enter(r *http.Request, expires time.Time) (context.Context, func(), error) {
	server, _ := r.Context().Value(http.ServerContextKey).(*http.Server)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.init()
	if _, watched := s.stopped[server]; !watched && server != nil {
		// Without this, its Shutdown would wait for the streams for ever.
		s.stopped[server] = false
		server.RegisterOnShutdown(func() { s.stop(server) })
	}
	if s.stopped[nil] || s.stopped[server] {
		return nil, nil, answer.Refuse(http.StatusServiceUnavailable, "the server is shutting down")
	}
	if len(s.open) >= s.limit {
		return nil, nil, answer.Refuse(http.StatusServiceUnavailable, "the server has reached its limit of %d streams", s.limit)
	}
	var ctx context.Context
	var cancel context.CancelFunc
	if expires.IsZero() {
		ctx, cancel = context.WithCancel(r.Context())
	} else {
		ctx, cancel = context.WithDeadline(r.Context(), expires)
	}
	s.open[&cancel] = server
	s.begun++
	return ctx, func() {
		cancel()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.open, &cancel)
		s.ended.Store(s.ended.Load() + 1)
	}, nil
}

func (s *streams) init() {
	if s.open == nil {
		s.open, s.stopped = map[*context.CancelFunc]*http.Server{}, map[*http.Server]bool{}
	}
}

// stop ends one server's streams, or all for nil, and returns how many have ever begun.
func (s *streams) stop(server *http.Server) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.init()
	s.stopped[server] = true
	for cancel, on := range s.open {
		if server == nil || on == server {
			(*cancel)()
		}
	}
	return s.begun
}

func (s *streams) shutdown(ctx context.Context) error { return s.ended.Wait(ctx, s.stop(nil)) }
