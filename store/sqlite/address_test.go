package sqlite_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/migrations"
	"github.com/kfka-go/eventlog/store/sqlite"
)

func TestAddressesNameTheSameFile(t *testing.T) {
	t.Chdir(t.TempDir())
	abs, err := filepath.Abs("my log.db")
	Check(t, err)
	for i, address := range []string{
		"my log.db", abs, "sqlite:my log.db", "sqlite://my log.db", "sqlite://" + abs,
		"file:my%20log.db?_pragma=cache_size(100)", "file://" + abs, "file://localhost" + abs,
	} {
		store, err := sqlite.Open(t.Context(), address)
		Check(t, err)
		WantSeqs(t, New(t, store).PutOn("t"), int64(i+1))
		Check(t, store.Close())
	}
}

func TestBadAddressesAreRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	const text = "This is somebody's letter, and not a database of any kind."
	Check(t, os.WriteFile("letter.txt", []byte(text), 0o600))
	for _, address := range []string{"", ":memory:", "no/such/folder.db", "letter.txt", "."} {
		if _, err := sqlite.Open(t.Context(), address); err == nil {
			t.Errorf("%q was opened", address)
		}
	}
	_, err := sqlite.Open(t.Context(), "new.db", sqlite.WithoutMigrations())
	WantError(t, err, migrations.ErrSchemaMissing)
	files, err := os.ReadDir(".")
	Check(t, err)
	Equal(t, "files", len(files), 1)
	letter, err := os.ReadFile("letter.txt")
	Check(t, err)
	Equal(t, "the letter", string(letter), text)
}

func TestOddPathCanBeSaid(t *testing.T) {
	t.Chdir(t.TempDir())
	files := map[string]string{"sqlite:a=b;c=d": "a=b;c=d", "sqlite:$odd": "$odd", "sqlite:why%3F": "why?", "./h:1": "h:1"}
	for address, file := range files {
		store, err := sqlite.Open(t.Context(), address)
		Check(t, err)
		Check(t, store.Close())
		_, err = os.Stat(file)
		Check(t, err)
	}
}

func TestParametersAreNotInTheError(t *testing.T) {
	_, err := sqlite.Open(t.Context(), "file:no/such/folder.db?_pragma=key(s3cret)")
	if err == nil || !strings.Contains(err.Error(), "folder.db") || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("got %v, want an error with the path and no password", err)
	}
}
