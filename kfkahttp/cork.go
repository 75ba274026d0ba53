package kfkahttp

import (
	"bufio"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
)

// corking hands the WebSocket library a connection that can hold frames back.
// The library writes each frame on its own, and that system call is most of what
// a small message costs.
type corking struct {
	http.ResponseWriter
	conn    net.Conn
	written atomic.Int64

	mu      sync.Mutex // the library also writes from its reader, to answer pings
	holding bool
	held    []byte
}

// writer returns what to upgrade. A ResponseWriter that cannot be hijacked goes as it is, for the library to refuse.
func (c *corking) writer() http.ResponseWriter {
	for w := c.ResponseWriter; ; {
		switch layer := w.(type) {
		case http.Hijacker:
			return c
		case interface{ Unwrap() http.ResponseWriter }:
			w = layer.Unwrap()
		default:
			return c.ResponseWriter
		}
	}
}

// WriteHeaderNow is what the library calls for Gin, whose WriteHeader sends nothing.
func (c *corking) WriteHeaderNow() {
	if gin, ok := c.ResponseWriter.(interface{ WriteHeaderNow() }); ok {
		gin.WriteHeaderNow()
	}
}

func (c *corking) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(c.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	c.conn = conn
	err = buffers.Flush()
	buffers.Writer.Reset(writerFunc(c.send))
	return conn, buffers, err
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// hold says whether what is written next may wait for a later write.
func (c *corking) hold(holding bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.holding = holding
}

func (c *corking) send(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.holding && len(c.held)+len(p) < writeChunk {
		c.held = append(c.held, p...)
		return len(p), nil
	}
	all := net.Buffers{c.held, p}
	if c.held == nil {
		all = all[1:]
	}
	c.held = nil // an idle connection keeps no buffer
	n, err := all.WriteTo(c.conn)
	c.written.Add(n)
	return len(p), err
}
