// Package lock changes a table that several processes share, as spec/lock.md defines it.
package lock

import (
	"bytes"
	"time"

	"muster/registry"
)

// Settings says how a writer waits.
type Settings struct {
	Stale   time.Duration // the age at which a lock with no holder may be broken
	Timeout time.Duration // how long to wait for the lock
	Poll    time.Duration // the pause between tries
}

// Defaults are the settings that the specification gives.
var Defaults = Settings{Stale: 30 * time.Second, Timeout: 10 * time.Second, Poll: 25 * time.Millisecond}

// Update reads the table at path, runs change on it, and saves it, all under the lock (LCK-1). Any number of
// goroutines may call it at once. After an error the table is as it was. The error is change's own, a
// *registry.Refusal, or the operating system's, which the specification calls io-error.
func Update(path string, settings Settings, change func(*registry.Table) error) error {
	path, err := followLinks(path)
	if err != nil {
		return err
	}
	w := writer{Settings: settings, table: path}
	held, err := w.acquire()
	if err != nil {
		return err
	}
	defer held.release()
	if w.broke {
		sweep(path)
	}
	table, err := registry.Load(path)
	if err != nil {
		return err
	}
	old := table.Bytes()
	if bytes.HasPrefix(old, []byte{0xff, 0xfe}) || bytes.HasPrefix(old, []byte{0xfe, 0xff}) { // LCK-24
		return registry.Refuse("not-a-table", "%s is in UTF-16; save it as UTF-8", path)
	}
	if err := change(table); err != nil {
		return err
	}
	if data := table.Bytes(); !bytes.Equal(data, old) {
		return replace(path, data, held)
	}
	return nil
}
