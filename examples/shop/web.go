package main

import (
	"database/sql"
	"embed"
	"encoding/json"
	"errors"
	"log"
	"net/http"

	"github.com/kfka-go/eventlog/kfka"
	"github.com/kfka-go/eventlog/kfkahttp"
	"github.com/kfka-go/eventlog/predicate"
)

//go:embed index.html
var page embed.FS

func (s *shop) routes() (http.Handler, error) {
	api, err := kfkahttp.NewHandler(s.events, func(*http.Request) (kfkahttp.Grant, error) {
		orders := predicate.Topic("orders")
		return kfkahttp.Grant{Read: &orders}, nil
	})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("/events/", api)
	mux.Handle("GET /{$}", http.FileServerFS(page))
	mux.HandleFunc("POST /orders", func(w http.ResponseWriter, r *http.Request) {
		o, err := s.place(r.Context(), r.FormValue("item"))
		respond(w, o, err)
	})
	mux.HandleFunc("POST /orders/{id}/pay", func(w http.ResponseWriter, r *http.Request) {
		o, err := s.decide(r.Context(), r.PathValue("id"), "paid")
		respond(w, o, err)
	})
	mux.HandleFunc("POST /orders/{id}/cancel", func(w http.ResponseWriter, r *http.Request) {
		o, err := s.decide(r.Context(), r.PathValue("id"), "cancelled")
		respond(w, o, err)
	})
	return http.NewCrossOriginProtection().Handler(mux), nil
}

func respond(w http.ResponseWriter, o order, err error) {
	switch {
	case err == nil:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(o) // fails only if the client has gone
	case errors.Is(err, sql.ErrNoRows):
		http.Error(w, "no such order", http.StatusNotFound)
	case errors.Is(err, kfka.ErrVersionConflict):
		http.Error(w, "the order is already paid or cancelled", http.StatusConflict)
	default:
		log.Print(err)
		http.Error(w, "something went wrong", http.StatusInternalServerError)
	}
}
