package sqlstore

import (
	"context"
	"math"
	"strconv"
	"strings"
	"time"
)

// statement is SQL text with ? placeholders. Users' text is only ever in args,
// except for property names, which the dialect quotes.
type statement struct {
	text   string
	args   []any
	syntax Syntax
}

func (st statement) sql() string { return st.syntax.Bind(st.text) }

// Send runs a statement through a Querier's ExecContext or QueryContext, and once
// more without placeholders if the server will not prepare it.
func Send[R any](ctx context.Context, syntax Syntax,
	run func(context.Context, string, ...any) (R, error), text string, args []any,
) (R, error) {
	answer, err := run(ctx, text, args...)
	inliner, canInline := syntax.(Inliner)
	if err == nil || !canInline {
		return answer, err
	}
	if inlined, ok := inliner.Inline(err, text, args); ok {
		return run(ctx, inlined)
	}
	return answer, err
}

// exec returns the number of rows changed.
func (st statement) exec(ctx context.Context, q Querier) (int64, error) {
	result, err := Send(ctx, st.syntax, q.ExecContext, st.sql(), st.args)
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
	return statement{text: b.text.String(), args: b.args, syntax: b.syntax}
}

func (b *builder) sql(parts ...string) *builder {
	for _, part := range parts {
		b.text.WriteString(part)
	}
	return b
}

func (b *builder) number(n int64) *builder { return b.sql(strconv.FormatInt(n, 10)) }

// bound is a number that differs from call to call.
func (b *builder) bound(n int64) *builder { return b.fragment(b.syntax.Number(n)) }

func (b *builder) fragment(f Fragment) *builder {
	b.args = append(b.args, f.Args...)
	return b.sql(f.Text)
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
	if len(values) == 0 {
		return b.sql(expression, " IN (NULL)")
	}
	b.sql(expression, " IN (").value(values[0])
	for _, value := range values[1:] {
		b.sql(",").value(value)
	}
	return b.sql(")")
}

// hasKey lets a query use the indexes that leave out the rows without a key.
const hasKey = "msg_key <> ''"

func (b *builder) inKeys(keys []string) *builder {
	return b.sql("(", hasKey, " AND ").inValues("msg_key", keys).sql(")")
}

// unlimited ends a query in a caller's transaction, where only a LIMIT overrides MySQL's sql_select_limit.
func (b *builder) unlimited() *builder { return b.sql(" LIMIT ").number(math.MaxInt32) }

func (b *builder) inSeqs(seqs []int64) *builder { return b.sql("seq IN (", list(seqs), ")") }

func list[T ~int | ~int64](numbers []T) string {
	if len(numbers) == 0 {
		return "NULL" // which equals nothing
	}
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
	b.sql(" ORDER BY seq")
	if backward {
		b.sql(" DESC")
	}
	return b.fragment(b.syntax.Limit(limit))
}

// page adds a whole query that [builder.ordered] has limited to so many rows.
func (b *builder) page(query *builder, limit int) *builder {
	return b.fragment(b.syntax.Page(Fragment{query.text.String(), query.args}, limit))
}

func execAll(ctx context.Context, q Querier, statements ...*builder) error {
	for _, b := range statements {
		if _, err := b.done().exec(ctx, q); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) now() string {
	if now := s.engine.Now(); now != "" {
		return now
	}
	return strconv.FormatInt(time.Now().UnixMicro(), 10)
}

func (b *builder) named(name string) *builder { return b.sql(" WHERE name = ").value(name) }
