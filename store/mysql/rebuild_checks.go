package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// These checks refuse a rebuild that would lose something, while the log is still in service.

var errCannotRebuild = errors.New("the messages table cannot be rebuilt")

func (r rebuild) leftover(table string) error {
	return fmt.Errorf("%w: table %s is left from a migration of another log, or from before a restore; drop it", errCannotRebuild, table)
}

// refuseLeftovers is given the tables of step 2 that exist although that step has not been done.
func (r rebuild) refuseLeftovers(stepTwoTables []string) error {
	if err := r.refuseSecondOriginal(stepTwoTables); err != nil {
		return err
	}
	if len(stepTwoTables) > 0 {
		return r.leftover(r.lockTable())
	}
	return nil
}

// refuseSecondOriginal does not say which table to drop, because either may be the log.
func (r rebuild) refuseSecondOriginal(stepTwoTables []string) error {
	if !slices.Contains(stepTwoTables, r.stopped) {
		return nil
	}
	return fmt.Errorf("%w: both %s and %s exist; drop the one that does not hold this log's messages",
		errCannotRebuild, r.messages, r.stopped)
}

// refuseAttachments looks for what would stay with the original, and be dropped with it.
func (r rebuild) refuseAttachments(ctx context.Context) error {
	const triggers = `SELECT CONCAT('the trigger ', trigger_name) FROM information_schema.triggers
WHERE event_object_schema = DATABASE() AND event_object_table = '%[1]s'`
	const foreignKeys = `SELECT CONCAT('the foreign key ', constraint_name) FROM information_schema.referential_constraints
WHERE constraint_schema = DATABASE() AND table_name = '%[1]s' OR unique_constraint_schema = DATABASE() AND referenced_table_name = '%[1]s'`
	found, err := r.names(ctx, fmt.Sprintf(triggers+" UNION ALL "+foreignKeys, r.messages))
	if err != nil || len(found) == 0 {
		return err
	}
	attachments := strings.Join(found, " and ")
	return fmt.Errorf("%w: %s has %s; drop that, and create it again after the migration", errCannotRebuild, r.messages, attachments)
}

// refuseForeignCopy compares every row, because a restore can bring back rows that
// had been evicted before the copy began.
func (r rebuild) refuseForeignCopy(ctx context.Context) error {
	const differs = `SELECT (SELECT MAX(seq) FROM %[1]s) > GREATEST(COALESCE((SELECT MAX(seq) FROM %[2]s), 0), (SELECT seq FROM %[3]s))
OR EXISTS (SELECT 1 FROM %[2]s m LEFT JOIN %[1]s c ON c.seq = m.seq AND c.appended_us = m.appended_us AND c.id = m.id
  WHERE m.seq <= (SELECT MAX(seq) FROM %[1]s) AND m.%[4]s AND c.seq IS NULL)`
	foreign, err := r.number(ctx, fmt.Sprintf(differs, r.copy, r.messages, r.tables.Head, ofFormat1))
	if err == nil && foreign > 0 {
		return r.leftover(r.copy)
	}
	return err
}
