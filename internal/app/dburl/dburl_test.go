package dburl_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/app/dburl"
	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/store/sqlite"
	"github.com/kfka-go/eventlog/transfer"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// secret is in every password of these tests, and must be in no message.
const secret = "Zq7"

func wantQuietError(t *testing.T, address string, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), secret) {
		t.Errorf("%s: got %v, want an error with %q and no password", address, err, cause)
	}
}

// foreign are strings that name neither a file nor a server that a store could reach.
var foreign = []string{
	"Server=h;Uid=app;Pwd=Zq7",
	"Server=h; user=app; password=Zq7",
	"host=localhost;user=app;password=Zq7",
	"Host=h;Username=app;Password=Zq7",
	"Driver={MySQL ODBC 8.0 Driver};Server=h;Pwd=Zq7",
	"Data Source=events.db",
	"DSN=shop",
	"DATABASE_URL=mysql://app:Zq7@localhost/shop",
	"mysql:host=h;dbname=a",
	"pgsql:host=h port=5432 password=Zq7",
	"jdbc:mysql://localhost:3306/shop?user=app&password=Zq7",
	"jdbc:sqlite:events.db",
	"jdbc:oracle:thin:app/Zq7@h:1521:shop",
	"redis://:Zq7@localhost",
	"mysql+pymysql://app:Zq7@localhost/shop",
	"sqlite3:events.db",
	"sqlite://app:Zq7@localhost",
	"msyql://app:Zq7@localhost/shop",
	"mysql:/app:Zq7@localhost/shop",
	"mysql:app:Zq7@localhost",
	"mysql//app:Zq7@localhost/shop",
	"mysql//localhost/shop",
	"//app:Zq7@localhost/shop",
	`"mysql://app:Zq7@localhost/shop"`,
	"app:Zq7@localhost",
	"u:Zq7@localhost",
	"app@localhost/shop",
	"app@localhost",
	"app@db.example.com",
	"127.0.0.1",
	"127.0.0.1/shop",
	"localhost",
	"localhost:3306",
	"localhost:3306/shop",
	"10.0.0.12:3306/shop",
	"[::1]:5432",
	"localhost/shop?password=Zq7",
	`{"username":"app","password":"Zq7"}`,
	"$DATABASE_URL",
	"${DATABASE_URL}",
	"$(DATABASE_URL)",
	"%DATABASE_URL%",
	"{{ .Values.db }}",
	"<database>",
	"./${NAME}.db",
	"data-$ENV.db",
	"data_$env.db",
	"data$ENV.db",
	"~/events.db",
	"'events.db'",
	"events.db\n",
}

func TestWhatIsNoPathNeverBecomesAFile(t *testing.T) {
	ctx := Context(t)
	rows := t.TempDir() + "/rows.csv"
	Check(t, os.WriteFile(rows, []byte("id\n1\n"), 0o600))
	run := func(spec transfer.Spec) error {
		report, err := spec.Run(ctx, nil)
		if text := fmt.Sprint(report); strings.Contains(text, secret) {
			t.Errorf("the report holds the password: %s", text)
		}
		return err
	}
	into := func(sink transfer.SinkSpec) error {
		return run(transfer.Spec{From: transfer.SourceSpec{File: rows}, To: []transfer.SinkSpec{sink}})
	}
	out := []transfer.SinkSpec{{File: "out.jsonl"}}
	for name, use := range map[string]func(address string) error{
		"Open":          func(a string) error { return errorOf(dburl.Open(ctx, a)) },
		"sqlite.Open":   func(a string) error { return errorOf(sqlite.Open(ctx, a)) },
		"sqlite.OpenDB": func(a string) error { return errorOf(sqlite.OpenDB(a)) },
		"to a log":      func(a string) error { return into(transfer.SinkSpec{DB: a, Topic: "t"}) },
		"to a table":    func(a string) error { return into(transfer.SinkSpec{DB: a, Table: "t", Create: true}) },
		"to a file":     func(a string) error { return into(transfer.SinkSpec{File: a}) },
		"from a table":  func(a string) error { return run(transfer.Spec{From: transfer.SourceSpec{DB: a, Table: "t"}, To: out}) },
		"from a file": func(a string) error {
			return run(transfer.Spec{From: transfer.SourceSpec{File: a, Format: "csv"}, To: out})
		},
		"a checkpoint": func(a string) error {
			return run(transfer.Spec{From: transfer.SourceSpec{File: rows}, To: out, Checkpoint: a})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			for _, address := range foreign {
				wantQuietError(t, address, use(address), "is not ")
			}
			files, err := os.ReadDir(".")
			Check(t, err)
			Equal(t, "files", fmt.Sprint(files), "[]")
		})
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestAddressesGoToTheirStore(t *testing.T) {
	for want, addresses := range map[migrations.Dialect][]string{
		migrations.SQLite: {
			"events", "events.db?_pragma=cache_size(100)", "../my data/événements (1).db", "/var/lib/kfka/day=1/events.db",
			"ann@example.com.db", "./localhost", "127.0.0.1.db", "Outer$Inner.db",
			"backup-2027-01-04T10:00:00.db", "/srv/a:b/100%.db", "./a=b;c=d", "sqlite:host=h", "sqlite:a@tcp(b).db", "sqlite:$odd",
			`C:\Users\ann@corp\events.db`, "c:/data/events.db", `\\server\c$\events.db`, `\\?\C:\data\events.db`, `data\events.db`,
		},
		migrations.MySQL:    {"MySQL://h/db", " mariadb://h/db\n", "u:a host=b@tcp(h)/db", "tcp(h:3306)/db", "u@unix(/run/mysql.sock)/db"},
		migrations.Postgres: {"postgresql://u:a@tcp(b@h/db", "host=h password=a@tcp(b", "host=h password=a://b", "port=5432 dbname = db"},
	} {
		for _, address := range addresses {
			got, err := dburl.Dialect(address)
			if got != want {
				t.Errorf("%q: got %q and error %v, want %s", address, got, err, want)
			}
		}
	}
}

// A transfer derives message IDs from the place, so a place that changed would repeat its messages.
func TestPlaceIsStableAndHoldsNoPassword(t *testing.T) {
	places := map[string]string{
		"mysql://u:Zq7@h:3306/db?tls=true":           "h:3306/db",
		"mysql://h/db?user=u&password=a@Zq7":         "mysql://h/db",
		"u:a?Zq7@tcp(h:3306)/db?timeout=1s":          "tcp(h:3306)/db",
		"u@tcp(h:3306)/db?password=a@Zq7":            "tcp(h:3306)/db",
		"postgres://u:a?Zq7@h/db":                    "h/db",
		"host=h user=u password=Zq7 dbname=db":       "host=h   dbname=db",
		`host=h user=u password='a\' @Zq7' dbname=d`: "host=h   dbname=d",
		`host=h password=a\ Zq7`:                     "host=h ",
		"host=h password=a Zq7":                      "",
		"mysql://u:a?b=/Zq7@h/db":                    "",
		"Server=h;Uid=app;Pwd=Zq7":                   "",
	}
	for address, want := range places {
		if got := dburl.Place(address); got != want {
			t.Errorf("%s: got %q, want %q", address, got, want)
		}
	}
}
