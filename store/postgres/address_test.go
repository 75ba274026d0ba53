package postgres_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/internal/test/testport"
	"github.com/kfka-go/eventlog/store/postgres"
)

func TestBadAddressFailsWithoutThePassword(t *testing.T) {
	host := fmt.Sprint("127.0.0.1:", testport.Reserve(t))
	for address, cause := range map[string]string{
		"postgres://u:s3cret@" + host + "/db":    "refused",
		"postgres://u:s3cret%@" + host + "/db":   "%25",
		"postgres://u:12/s3cret@" + host + "/db": "%2F",
	} {
		_, err := postgres.Open(Context(t), address)
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "3cret") {
			t.Errorf("%s: got %v, want an error with %q and no password", address, err, cause)
		}
	}
}
