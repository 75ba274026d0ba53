package mysql

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/kfka-go/eventlog/internal/base/props"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/store/internal/sqlstore"
)

// indexedBytes is how much of a property's value its index holds.
const indexedBytes = 255

type syntax struct{ sqlstore.Plain }

func (syntax) Dialect() migrations.Dialect { return migrations.MySQL }

// Text sends bytes, which are compared without a collation.
func (syntax) Text(s string) any { return []byte(s) }

func (syntax) Lines(columns ...string) string {
	return "CONCAT_WS(X'0A', " + strings.Join(columns, ", ") + ")"
}

func (syntax) ByteLength(text string) string { return "LENGTH(" + text + ")" }

// Now does not depend on the session's time zone, as UNIX_TIMESTAMP(NOW()) would.
func (syntax) Now() string { return "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))" }

// Property uses hex literals, which mean the same in every sql_mode.
func (syntax) Property(name string) string {
	const value = "IF(LOCATE(X'%[1]x', properties), SUBSTRING_INDEX(SUBSTRING_INDEX(properties, X'%[1]x', -1), X'22', 1), NULL)"
	return fmt.Sprintf(value, props.Opening(name))
}

func (syntax) IndexKey(ix sqlstore.Index, escaped string) (string, any) {
	return ix.Name, []byte(escaped[:min(len(escaped), indexedBytes)])
}

// CreateIndex adds a virtual column, since MariaDB has no indexes on expressions.
// In one statement with the index, it would make MariaDB keep writers out.
func (s syntax) CreateIndex(t sqlstore.Tables, ix sqlstore.Index) []string {
	return []string{
		fmt.Sprintf("ALTER TABLE %[1]s ADD COLUMN %[2]s VARBINARY(%[3]d) AS (LEFT(%[4]s, %[3]d)) VIRTUAL",
			t.Messages, ix.Name, indexedBytes, s.Property(ix.Property)),
		fmt.Sprintf("ALTER TABLE %[1]s ADD INDEX %[2]s (%[2]s, seq), LOCK = NONE", t.Messages, ix.Name),
	}
}

func (syntax) ListIndexes(t sqlstore.Tables) string {
	return "SELECT DISTINCT index_name FROM information_schema.statistics " +
		"WHERE table_schema = DATABASE() AND table_name = '" + t.Messages + "'"
}

func (syntax) UseIndex(name string) string {
	if name == "" {
		name = "PRIMARY"
	}
	return " FORCE INDEX (" + name + ")"
}

// DeleteByKey joins the keys to the table. Given a list, and even a forced index,
// MySQL scans a small table, and so waits for the rows of open transactions.
func (s syntax) DeleteByKey(table, keys string) string {
	const joined = "DELETE %[1]s FROM JSON_TABLE('[%[2]s]', '$[*]' COLUMNS (k BIGINT PATH '$')) v STRAIGHT_JOIN %[1]s%[3]s ON seq = v.k"
	return fmt.Sprintf(joined, table, keys, s.UseIndex(""))
}

// UpdateByKey keeps MySQL from scanning a small table, which sql_safe_updates refuses.
func (s syntax) UpdateByKey(table string) string { return table + s.UseIndex("") }

// Upsert is in MySQL's words and in MariaDB's.
func (syntax) Upsert(_, column string) (clause, offered string) {
	return " /*!80019 AS offered */ ON DUPLICATE KEY UPDATE ", fmt.Sprintf("/*!80019 offered.%[1]s */ /*M! VALUES(%[1]s) */", column)
}

// SkipsGroups implements [sqlstore.GroupSkipper].
func (syntax) SkipsGroups() {}

// ReadOnly has innodb_read_only for Aurora's readers. The last variable is the
// session's, and has one name in MariaDB and another in MySQL.
func (syntax) ReadOnly() string {
	return "(@@read_only OR @@innodb_read_only /*M! OR @@tx_read_only */ /*!80000 OR @@transaction_read_only */)"
}

// Inline implements [sqlstore.Inliner], for a borrowed pool whose driver prepares every statement.
func (s syntax) Inline(err error, text string, args []any) (string, bool) {
	if len(args) == 0 || !hasNumber(err, tooManyPrepared) {
		return "", false
	}
	return s.Literals(text, args)
}

// Literals implements [sqlstore.Guest]. The server recodes a prepared statement's
// arguments, even bytes, from the client's character set to the connection's.
func (syntax) Literals(text string, args []any) (string, bool) {
	var inlined []byte
	for _, arg := range args {
		before, after, _ := strings.Cut(text, "?")
		inlined = append(inlined, before...)
		text = after
		switch value := arg.(type) {
		case int64:
			inlined = strconv.AppendInt(inlined, value, 10)
		case []byte:
			inlined = append(inlined, "X'"...)
			inlined = hex.AppendEncode(inlined, value)
			inlined = append(inlined, '\'')
		default:
			return "", false
		}
	}
	return string(inlined) + text, true
}

func (syntax) KeyedTopic() string { return "keyed_topic" }

func (s syntax) DeleteFrom(table string) string {
	return "DELETE " + table + " FROM " + table + s.UseIndex("")
}

// KeepRow locks only the index's entry, which no UPDATE of another column touches.
func (syntax) KeepRow() string { return " LOCK IN SHARE MODE" }
