package main

import (
	"testing"

	"github.com/kfka-go/eventlog/internal/test/testdb"
	. "github.com/kfka-go/eventlog/internal/test/testlog"
)

func TestKeysAndVersions(t *testing.T) {
	sh := shell{t: t, log: testdb.SQLite(t)}
	sh.run("publish -t orders -k 42 --key-version 1 placed paid", 0, "published 2")
	sh.run("publish -t orders -k 42 --key-version 2 again", 5, `key "42" of topic "orders" has version 2`)
	sh.with(`{"key":7,"version":1}`+"\n"+`{"key":"42","version":9}`).run("publish -t orders", 5, "line 2")
	sh.run("key-version -t orders -k 42", 0, "2")
	sh.run("publish -t orders --key-version 1 x", 2, "a version needs a key")
	sh.run("publish -t orders -k 7 --tombstone --id gone", 0, "published 4 gone")
	sh.run("publish -t orders -k 7 --tombstone --id gone", 0, "gone is a duplicate")
	sh.run("read -k 7 --rewind 1", 0, "orders[7] (tombstone)")
	Equal(t, "the latest", sh.run("read --latest", 0, "orders[42] v2 paid"), sh.run("read -k 42 --rewind 1", 0, ""))
}

func TestEraseShowsTheCountAndAsks(t *testing.T) {
	testdb.Each(t, func(t *testing.T, l testdb.Log) {
		sh := shell{t: t, log: l}
		sh.run("publish -t t -p user=ada one two", 0, "")
		sh.run("publish -t t -p user=ada --due 1h three", 0, "scheduled")
		sh.run("publish -t t -p user=bob four", 0, "")
		sh.run("erase -y", 2, "say what to erase")
		sh.run("erase -p user=ada --dry-run", 0, "would erase 3")
		sh.run("erase -p user=ada", 1, "Erase 3 messages")
		sh.with("yes\n").run("erase -p user=ada", 0, "erased 3")
		sh.run("erase -p user=ada --json", 0, `{"erased":0}`)
		sh.run("stats", 0, "messages 1")
	})
}

func TestScheduledMessagesAreListedAndCancelled(t *testing.T) {
	sh := shell{t: t, log: testdb.SQLite(t)}
	sh.run("publish -t t --due 2999-01-02 --id later hello", 0, "scheduled later")
	sh.run("publish -t t --due tomorrow hello", 2, "--due")
	sh.run("scheduled", 0, "2999-01-02T00:00:00.000Z later t hello")
	sh.run("scheduled --topic t --json", 0, `{"due":"2999-01-02T00:00:00Z","id":"later"`)
	sh.run("scheduled cancel later", 0, "cancelled later")
	sh.run("scheduled cancel later", 3, "no message with this ID")
}

func TestRetentionIsShownTriedAndSet(t *testing.T) {
	sh := shell{t: t, log: testdb.SQLite(t)}
	sh.run("publish -t prices -k a 1 2 3", 0, "")
	sh.run("retention", 0, "keeps everything")
	sh.run("retention set", 2, "say what to keep")
	sh.run("retention set --compact prices,stock", 2, "repeat the flag")
	sh.run("retention set --compact prices --dry-run", 0, "2 of 3 messages would go")
	sh.run("retention set --compact prices", 1, "nothing was changed")
	sh.run("retention set --compact prices --max-age 3d -y", 0, `{MaxAge 72h0m0s, Compact ["prices"]}`)
	sh.run("evict --max-count 1", 2, "kfka retention set")
	sh.run("serve --listen 127.0.0.1:0 --max-age 1h", 2, "another retention policy")
	sh.run("evict", 0, "evicted 2")
	sh.with("y\n").run("retention set --keep-everything --json", 0, "{}")
}
