package kfkahttp

import "time"

// WithWriteTimeout spares the tests a wait of 30 seconds.
func WithWriteTimeout(d time.Duration) Option { return func(h *Handler) { h.writeTimeout = d } }
