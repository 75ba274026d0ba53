package sqlite

import (
	"errors"
	"net/url"
	"path/filepath"
	"strings"
)

func parseAddress(address string) (path string, params url.Values, err error) {
	path, params = address, url.Values{}
	scheme, rest, _ := strings.Cut(address, ":")
	if scheme = strings.ToLower(scheme); scheme == "sqlite" || scheme == "file" {
		var query string
		path, query, _ = strings.Cut(strings.TrimPrefix(rest, "//"), "?")
		if params, err = url.ParseQuery(query); err != nil {
			return "", nil, err
		}
		if path, err = url.PathUnescape(path); err != nil {
			return "", nil, err
		}
	} else if before, query, _ := strings.Cut(address, "?"); strings.Contains(query, "=") {
		path = before
		if params, err = url.ParseQuery(query); err != nil {
			return "", nil, err
		}
	}
	if path == "" || path == ":memory:" || params.Get("mode") == "memory" {
		return "", nil, errors.New("a log needs a file; for one in memory, use store/memory")
	}
	path, err = filepath.Abs(path) // later connections must not follow a change of directory
	return path, params, err
}
