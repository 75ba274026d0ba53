package upgrade

import (
	"bufio"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
	"github.com/kfka-go/eventlog/kfkahttp"
)

func TestBrowsersResumeFromTheirCursors(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		old := startUsed(t, l)
		oldURL := ask[string](old, "serve")
		queries := []string{"topic=orders", "topic=short", "type="}
		pages := map[string]page{}
		events := map[string]event{}
		for _, query := range queries {
			pages[query] = getPage(t, oldURL+"/v1/messages?limit=1&"+query)
			events[query] = firstEvent(t, oldURL+"/v1/stream?rewind=1000&"+query, "")
		}
		want := map[string]int64{}
		for _, query := range queries {
			want[query] = getPage(t, oldURL+"/v1/messages?limit=2&"+query).Messages[1].Seq
		}
		old.kill()

		handler, err := kfkahttp.NewHandler(l.Manager(t).Manager, kfkahttp.AllowAll)
		Check(t, err)
		server := httptest.NewServer(handler)
		defer server.Close()
		for _, query := range queries {
			next := getPage(t, server.URL+"/v1/messages?after="+pages[query].Cursor+"&"+query)
			Equal(t, "the next page's first Seq, with "+query, next.Messages[0].Seq, want[query])
			resumed := firstEvent(t, server.URL+"/v1/stream?"+query, events[query].cursor)
			Equal(t, "the next event's Seq, with "+query, resumed.Seq, want[query])
		}
	})
}

type event struct {
	Seq    int64
	cursor string
}

type page struct {
	Messages []event
	Cursor   string
}

func get(t *testing.T, url, lastEventID string) *http.Response {
	t.Helper()
	request, err := http.NewRequestWithContext(Context(t), http.MethodGet, url, nil)
	Check(t, err)
	if lastEventID != "" {
		request.Header.Set("Last-Event-ID", lastEventID)
	}
	response, err := http.DefaultClient.Do(request)
	Check(t, err)
	Equal(t, "status of "+url, response.StatusCode, http.StatusOK)
	return response
}

func getPage(t *testing.T, url string) (p page) {
	t.Helper()
	response := get(t, url, "")
	defer response.Body.Close()
	Check(t, json.NewDecoder(response.Body).Decode(&p))
	return p
}

// firstEvent returns a stream's first message, and fails at a reset.
func firstEvent(t *testing.T, url, lastEventID string) event {
	t.Helper()
	response := get(t, url, lastEventID)
	defer response.Body.Close()
	var e event
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		field, value, _ := strings.Cut(lines.Text(), ":")
		value = strings.TrimSpace(value)
		switch {
		case field == "event" && value == "reset":
			t.Fatalf("%s was reset after the cursor %q", url, lastEventID)
		case field == "id":
			e.cursor = value
		case field == "data":
			Check(t, json.Unmarshal([]byte(value), &e))
		case field == "" && e.Seq > 0:
			return e
		}
	}
	t.Fatalf("%s ended without a message", url)
	return e
}
