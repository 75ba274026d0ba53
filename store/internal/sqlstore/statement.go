package sqlstore

import (
	"context"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/jmoiron/sqlx"

	"github.com/kfka-go/eventlog/internal/props"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/predicate"
)

// statement is SQL text with ? placeholders. Users' text is only ever in args,
// except for property names, which the dialect quotes.
type statement struct {
	text     string
	args     []any
	numbered bool // the database wants $1, $2
}

func (st statement) sql() string {
	if st.numbered {
		return sqlx.Rebind(sqlx.DOLLAR, st.text)
	}
	return st.text
}

// exec returns the number of rows changed.
func (st statement) exec(ctx context.Context, q Querier) (int64, error) {
	result, err := q.ExecContext(ctx, st.sql(), st.args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// builder writes a statement piece by piece.
type builder struct {
	syntax Syntax
	text   strings.Builder
	args   []any
}

func (s *Store) build(parts ...string) *builder {
	return (&builder{syntax: s.engine}).sql(parts...)
}

func (b *builder) done() statement {
	return statement{text: b.text.String(), args: b.args, numbered: b.syntax.Dialect() == migrations.Postgres}
}

func (b *builder) sql(parts ...string) *builder {
	for _, part := range parts {
		b.text.WriteString(part)
	}
	return b
}

func (b *builder) number(n int64) *builder { return b.sql(strconv.FormatInt(n, 10)) }

// bound is a number that differs from call to call. pgx remembers each text that
// it has seen, so there it is an argument.
func (b *builder) bound(n int64) *builder {
	if b.syntax.Dialect() == migrations.Postgres {
		return b.arg(n)
	}
	return b.number(n)
}

func (b *builder) arg(value any) *builder {
	b.args = append(b.args, value)
	return b.sql("?")
}

func (b *builder) value(s string) *builder { return b.arg(b.syntax.Text(s)) }

func (b *builder) include(st statement) *builder {
	b.args = append(b.args, st.args...)
	return b.sql(st.text)
}

func (b *builder) inValues(expression string, values []string) *builder {
	b.sql(expression, " IN (").value(values[0])
	for _, value := range values[1:] {
		b.sql(",").value(value)
	}
	return b.sql(")")
}

func (b *builder) inSeqs(seqs []int64) *builder { return b.sql("seq IN (", list(seqs), ")") }

func list[T int | int64](numbers []T) string {
	var text []byte
	for _, n := range numbers {
		text = strconv.AppendInt(append(text, ','), int64(n), 10)
	}
	return string(text[1:])
}

func (b *builder) between(after, through int64) *builder {
	return b.sql("seq > ").bound(after).sql(" AND seq <= ").bound(through)
}

func (b *builder) ordered(backward bool, limit int) *builder {
	if b.sql(" ORDER BY seq"); backward {
		b.sql(" DESC")
	}
	if b.syntax.Dialect() == migrations.Postgres {
		// Shown the limit, a planner with stale statistics fetches and sorts the whole
		// range. With one that it cannot see, it picks the plan that starts soonest.
		return b.sql(" LIMIT (SELECT ").arg(int64(limit)).sql("::bigint)")
	}
	return b.sql(" LIMIT ").number(int64(limit))
}

// join writes items from to to-1 as a balanced tree, because SQLite limits the
// depth of an expression and a flat chain is as deep as it is long.
func (b *builder) join(operator string, from, to int, item func(i int)) {
	if to-from == 1 {
		item(from)
		return
	}
	middle := (from + to) / 2
	b.sql("(").join(operator, from, middle, item)
	b.sql(operator).join(operator, middle, to, item)
	b.sql(")")
}

// filter writes the test for a predicate that has conditions.
func (b *builder) filter(p predicate.Predicate) *builder {
	conditions := p.Conditions()
	b.join(" AND ", 0, len(conditions), func(i int) { b.condition(conditions[i]) })
	return b
}

func (b *builder) condition(c predicate.Condition) {
	values := c.Values()
	switch c.Field() {
	case predicate.FieldTopic:
		b.inValues("topic", values)
	case predicate.FieldType:
		b.inValues("type", values)
	case predicate.FieldProperty:
		for i := range values {
			values[i] = props.Escape(values[i])
		}
		b.inValues(b.syntax.Property(c.Name()), values)
	case predicate.FieldTopicPrefix:
		b.join(" OR ", 0, len(values), func(i int) { b.prefix(values[i]) })
	case predicate.FieldAny:
		branches := c.Branches()
		b.join(" OR ", 0, len(branches), func(i int) { b.filter(branches[i]) })
	}
}

// prefix writes a range, which unlike LIKE is byte-exact and has no wildcards.
func (b *builder) prefix(prefix string) {
	b.sql("(topic >= ").value(prefix)
	if end, ok := prefixEnd(prefix); ok {
		b.sql(" AND topic < ").value(end)
	}
	b.sql(")")
}

// prefixEnd returns the least valid UTF-8 above every string that has the prefix.
func prefixEnd(prefix string) (string, bool) {
	const firstSurrogate, pastSurrogates = 0xD800, 0xE000
	kept := strings.TrimRight(prefix, string(utf8.MaxRune))
	if kept == "" {
		return "", false
	}
	last, size := utf8.DecodeLastRuneInString(kept)
	if last++; last == firstSurrogate {
		last = pastSurrogates
	}
	return kept[:len(kept)-size] + string(last), true
}
