package main

import (
	"context"
	"io"
	"net"
	"time"

	"github.com/go-sql-driver/mysql"
)

// delayed returns the database behind a proxy that makes each round trip longer.
func (e *env) delayed(ctx context.Context, db database, delay time.Duration) (database, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return db, err
	}
	e.cleanups = append(e.cleanups, listener.Close)
	cfg, err := mysql.ParseDSN(db.Address)
	if err != nil {
		return db, err
	}
	target := cfg.Addr
	cfg.Addr = listener.Addr().String()
	db.Address = cfg.FormatDSN()
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(ctx, client, target, delay)
		}
	}()
	return db, nil
}

// relay holds back what the client sends, without limiting how much is under way.
func relay(ctx context.Context, client net.Conn, target string, delay time.Duration) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	type packet struct {
		data []byte
		due  time.Time
	}
	underWay := make(chan packet, 1024)
	defer close(underWay)
	go func() { _, _ = io.Copy(client, server) }()
	go func() {
		defer server.Close()
		for p := range underWay {
			time.Sleep(time.Until(p.due))
			_, _ = server.Write(p.data) // the client notices a broken connection by itself
		}
	}()
	buffer := make([]byte, 64<<10)
	for {
		n, err := client.Read(buffer)
		if err != nil {
			return
		}
		underWay <- packet{append([]byte(nil), buffer[:n]...), time.Now().Add(delay)}
	}
}
