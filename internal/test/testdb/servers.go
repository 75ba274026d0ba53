package testdb

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/testcontainers/testcontainers-go"
	tcmysql "github.com/testcontainers/testcontainers-go/modules/mysql"
	tcpostgres "github.com/testcontainers/testcontainers-go/modules/postgres"
)

// Missing skips a test that lacks something, except in CI, where the test fails.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("KFKA_TEST_REQUIRE") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// NeedDocker skips a test without Docker, except in CI, where it goes on to fail.
func NeedDocker(t *testing.T) {
	t.Helper()
	if os.Getenv("KFKA_TEST_REQUIRE") == "" {
		testcontainers.SkipIfProviderIsNotHealthy(t)
	}
}

// server is a database named by an environment variable, or else in a container
// that is started at its first use and serves the whole test binary.
type server struct {
	variable, example string
	start             func(context.Context) (testcontainers.Container, string, error)

	once      sync.Once
	container testcontainers.Container
	dsn       string
	err       error
}

var mysqlServer = &server{
	variable: "KFKA_TEST_MYSQL",
	example:  "kfka:kfka@tcp(127.0.0.1:3306)/kfka",
	start: func(ctx context.Context) (testcontainers.Container, string, error) {
		flags := testcontainers.WithCmd(
			"--innodb-buffer-pool-size=1G",
			"--innodb-redo-log-capacity=256M",
			"--max-connections=500",
			"--skip-name-resolve",
			"--innodb-file-per-table=0",
			// On few cores these take much processor time, and no test crashes this server.
			"--innodb-log-writer-threads=OFF",
			"--innodb-doublewrite=OFF",
			"--performance-schema=OFF",
		)
		c, err := tcmysql.Run(ctx, "mysql:8.4", tcmysql.WithUsername("root"), tcmysql.WithPassword("test"), flags)
		if err != nil {
			return c, "", err
		}
		dsn, err := c.ConnectionString(ctx)
		return c, dsn, err
	},
}

var postgresServer = &server{
	variable: "KFKA_TEST_POSTGRES",
	example:  "postgres://kfka:kfka@127.0.0.1:5432/kfka",
	start: func(ctx context.Context) (testcontainers.Container, string, error) {
		c, err := tcpostgres.Run(ctx, "postgres:17", tcpostgres.BasicWaitStrategies())
		if err != nil {
			return c, "", err
		}
		url, err := c.ConnectionString(ctx, "sslmode=disable")
		return c, url, err
	},
}

func (s *server) address(t testing.TB) string {
	t.Helper()
	s.once.Do(func() {
		s.dsn = os.Getenv(s.variable)
		if s.dsn != "" {
			return
		}
		defer func() {
			if v := recover(); v != nil { // how testcontainers says that it found no Docker
				s.err = fmt.Errorf("%v", v)
			}
		}()
		ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
		defer cancel()
		s.container, s.dsn, s.err = s.start(ctx)
	})
	if s.err != nil {
		Missing(t, "no database server: start Docker, or set %s, for example to %s (%v)", s.variable, s.example, s.err)
	}
	return s.dsn
}

func stopServers() (ok bool) {
	ok = true
	for _, s := range []*server{mysqlServer, postgresServer} {
		if err := testcontainers.TerminateContainer(s.container, testcontainers.StopTimeout(0)); err != nil {
			fmt.Fprintln(os.Stderr, "stop a container:", err)
			ok = false
		}
	}
	return ok
}
