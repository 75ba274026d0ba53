package sqlite

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/kfka-go/eventlog/internal/base/connstr"
)

var errMemory = errors.New("a log needs a file; for one in memory, use store/memory")

func parseAddress(address string) (path string, params url.Values, err error) {
	path, query, err := splitAddress(address)
	if err != nil {
		return "", nil, err
	}
	params, err = url.ParseQuery(query)
	if err != nil {
		return "", nil, err
	}
	if path == "" || path == ":memory:" || params.Get("mode") == "memory" {
		return "", nil, errMemory
	}
	path, err = filepath.Abs(path) // later connections must not follow a change of directory
	return path, params, err
}

func splitAddress(address string) (path, query string, err error) {
	scheme, rest, _ := strings.Cut(address, ":")
	scheme = strings.ToLower(scheme)
	if scheme == "sqlite" || scheme == "file" {
		path, query, _ = strings.Cut(rest, "?")
		path, err = uriPath(scheme, path)
		return path, query, err
	}
	path, query, _ = strings.Cut(address, "?")
	if !strings.Contains(query, "=") { // the question mark is part of the name
		path, query = address, ""
	}
	if connstr.HoldsSettings(query) {
		return "", "", fmt.Errorf("%w: its parameters are those of a server", connstr.ErrNotPath)
	}
	return path, query, checkPath(path)
}

// uriPath returns the path in what follows a URI's scheme.
func uriPath(scheme, rest string) (string, error) {
	path, hasSlashes := strings.CutPrefix(rest, "//")
	host, _, _ := strings.Cut(path, "/")
	switch {
	case !hasSlashes, host == "":
	case scheme == "file" && strings.EqualFold(host, "localhost"):
		path = path[len(host):]
	default: // a relative path, unless it is a server's URL with the wrong scheme
		if err := checkPath(path); err != nil {
			return "", err
		}
	}
	if drive := strings.TrimPrefix(path, "/"); filepath.VolumeName(drive) != "" { // as in file:///C:/events.db
		path = drive
	}
	return url.PathUnescape(path)
}

func checkPath(path string) error {
	if path == ":memory:" {
		return errMemory
	}
	if err := connstr.CheckPath(path); err != nil {
		return fmt.Errorf("%w; sqlite:PATH takes any path", err)
	}
	return nil
}
