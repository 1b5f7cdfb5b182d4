// Sqlitecaller keeps a SQLite database open while sandboxed commands use it, and inserts rows between
// theirs. It links to the system's library, so the module needs no driver. It never closes the database.
package main

/*
#cgo LDFLAGS: -l:libsqlite3.so.0
typedef struct sqlite3 sqlite3;
int sqlite3_open(const char *path, sqlite3 **db);
int sqlite3_exec(sqlite3 *db, const char *sql, void *callback, void *argument, char **message);
*/
import "C"

import (
	"log"
	"os"

	"github.com/srtkit/srtkit/srtexec"
)

const insert = `import sqlite3
db = sqlite3.connect("db"); db.execute("insert into t values ('command')"); db.commit(); db.close()`

func main() {
	var db *C.sqlite3
	execute := func(sql string) {
		if code := C.sqlite3_exec(db, C.CString(sql), nil, nil, nil); code != 0 {
			log.Fatalf("%s: SQLite error %d", sql, code)
		}
	}
	C.sqlite3_open(C.CString("db"), &db)
	execute("pragma journal_mode = wal; create table t (writer)")
	// The file is passed in too. It stays open, since closing it would drop the locks.
	file, err := os.OpenFile("db", os.O_RDWR, 0)
	if err != nil {
		log.Fatal(err)
	}
	for range 5 {
		cmd := srtexec.Command("/usr/bin/python3", "-c", insert)
		cmd.ExtraFiles = []*os.File{file}
		if output, err := cmd.CombinedOutput(); err != nil {
			log.Fatalf("%v: %s", err, output)
		}
		for range 20 {
			execute("insert into t values ('caller')")
		}
	}
}
