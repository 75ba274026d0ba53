package kfkahttp

import (
	"embed"
	"net/http"

	"github.com/kfka-go/eventlog/internal/app/serve"
)

//go:embed console
var consoleFiles embed.FS

// Console returns a page for operators, which holds no data itself. Mount it at a
// path that ends in a slash, with a [Handler] below it at "v1/".
func Console() http.Handler { return serve.Page(consoleFiles, "console") }
