package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
)

func TestForeignAddressIsRefusedWithoutThePassword(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, address := range []string{"Server=h;Uid=app;Pwd=s3cret", "mysql:host=h;dbname=a", "localhost:3306", "${DATABASE_URL}"} {
		for _, line := range []string{"publish -t t hello", "migrate", "doctor"} {
			var out strings.Builder
			code := run(Context(t), append(strings.Fields(line), "--db", address), strings.NewReader(""), &out, &out)
			if code != 2 || !strings.Contains(out.String(), "sqlite:PATH") || strings.Contains(out.String(), "s3cret") {
				t.Errorf("kfka %s --db %s: exit %d with %q, want 2 with the forms of an address and no password", line, address, code, &out)
			}
		}
	}
	files, err := os.ReadDir(".")
	Check(t, err)
	Equal(t, "files", fmt.Sprint(files), "[]")
}

func TestAddressInPlaceOfATaskIsRefusedWithoutThePassword(t *testing.T) {
	var out strings.Builder
	code := run(t.Context(), []string{"transfer", "mysql://app:hunter2@db/shop"}, strings.NewReader(""), &out, &out)
	if code == 0 || strings.Contains(out.String(), "hunter2") {
		t.Errorf("got exit %d with %q, want a failure without the password", code, &out)
	}
}
