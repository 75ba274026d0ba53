package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

// firstOnPath finds the first schema of the search_path that exists, whether "$user" stands
// for it, and the first usable schema that has the table $1. The server has no function for
// the first of these: its own pass over a schema that the role may not use.
const firstOnPath = `SELECT nspname::text, entry = '$user',
  (SELECT n.nspname::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = to_regclass($1))
FROM regexp_matches(current_setting('search_path'), '"((?:[^"]|"")*)"|([^[:space:],]+)', 'g') WITH ORDINALITY AS entries (parts, place),
  COALESCE(replace(parts[1], '""', '"'), lower(parts[2] COLLATE "C")) AS entry,
  pg_namespace
WHERE nspname = CASE entry WHEN '$user' THEN current_user ELSE entry::name END
ORDER BY place LIMIT 1`

// checkSearchPath refuses a current schema in which the log was probably not meant to be.
func (e *engine) checkSearchPath(ctx context.Context, current string, cfg sqlstore.Config) error {
	var first string
	var ofUser bool
	var withLog sql.Null[string]
	err := e.Own.QueryRowContext(ctx, firstOnPath, cfg.Head).Scan(&first, &ofUser, &withLog)
	switch {
	case errors.Is(err, sql.ErrNoRows): // the path has only an alias, such as pg_temp
		return nil
	case err != nil:
		return sqlstore.ConnectError(e, err)
	case first != current:
		return fmt.Errorf("the role may not use %q, the first schema of the search_path, and would get the log in %q; "+
			"grant it USAGE, or take that schema off the path", first, current)
	case ofUser && withLog.Valid && withLog.V != current && !cfg.NoMigrations:
		return fmt.Errorf(`the log is in the schema %[1]q, but "$user" in the search_path now leads to %[2]q; `+
			"add search_path=%[1]s to the address to keep the log, or search_path=%[2]s to start a new one", withLog.V, current)
	}
	return nil
}
