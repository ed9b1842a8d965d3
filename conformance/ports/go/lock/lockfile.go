package lock

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"syscall"
	"time"

	"muster/registry"
)

const releaseRetry = 250 * time.Millisecond

// heldTokens has the token of every lock that a goroutine of this process holds (LCK-13).
var heldTokens sync.Map

// heldLock is a lock file of our own.
type heldLock struct {
	path  string
	token string
	file  *os.File // stays open, to keep the flock
	owner writer
}

// writer is one attempt to change a table.
type writer struct {
	Settings
	table string // the path, with links followed
	broke bool   // whether it has broken a lock
}

// acquire tries until it has the table's lock, or the time is up (LCK-8).
func (w *writer) acquire() (*heldLock, error) {
	path, deadline := w.table+".lock", time.Now().Add(w.Timeout)
	for {
		if held, err := w.try(path); held != nil || err != nil {
			return held, err
		}
		pause := time.Until(deadline)
		if pause <= 0 {
			holder := "an unknown holder"
			if seen, _ := look(path); seen.holder.PID != 0 {
				holder = fmt.Sprint("process ", seen.holder.PID)
			}
			return nil, registry.Refuse("lock-timeout", "%s still has %s after %v", holder, path, w.Timeout)
		}
		if pause > w.Poll {
			pause = w.Poll
		}
		time.Sleep(pause)
	}
}

// try is one try for a lock or a guard (LCK-22). It gives neither a lock nor an error if somebody is in the way.
func (w *writer) try(path string) (*heldLock, error) {
	seen, err := look(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENAMETOOLONG) {
		return w.create(path)
	}
	if err != nil || !seen.breakable(w.Stale) { // a lock that cannot be read is held (LCK-31)
		return nil, nil
	}
	guard, err := w.try(path + ".break")
	if guard == nil {
		return nil, err
	}
	err = w.removeIfStill(path, seen)
	guard.release()
	if err != nil {
		return nil, err
	}
	return w.create(path)
}

// removeIfStill breaks only the lock that was judged (LCK-10). The caller holds its guard.
func (w *writer) removeIfStill(path string, seen sighting) error {
	again, err := look(path)
	if err != nil || again.content != seen.content || !again.modified.Equal(seen.modified) {
		return nil
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	w.broke = true
	return nil
}

// create makes a lock that is complete, and has its flock, from the moment that it has its name (LCK-11, LCK-23).
func (w *writer) create(path string) (*heldLock, error) {
	file, token, err := createTemporary(w.table, 0o644)
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	held := &heldLock{path, token, file, *w}
	heldTokens.Store(token, true)
	if err = held.fill(); err == nil {
		err = os.Link(file.Name(), path)
	}
	if err == nil {
		return held, nil
	}
	held.forget()
	if errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist) { // outrun, or swept away (LCK-34)
		return nil, nil
	}
	return nil, err
}

func (h *heldLock) fill() error {
	content := fmt.Sprintf("%d\t%d\t%s", self.PID, time.Now().UnixMilli(), h.token)
	if self.Inst != "" {
		content += ",inst=" + self.Inst
	}
	if flock(h.file, syscall.LOCK_EX) {
		content += ",flock"
	}
	if _, err := h.file.WriteString(content + "\n"); err != nil {
		return err
	}
	return h.file.Chmod(0o644) // whatever the umask
}

// confirm fails unless the lock file still holds our token (LCK-32).
func (h *heldLock) confirm() error {
	content, err := os.ReadFile(h.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return registry.Refuse("lock-lost", "the lock cannot be confirmed: %v", err)
	}
	if parseLock(string(content)).token != h.token {
		return registry.Refuse("lock-lost", "another writer has broken %s", h.path)
	}
	return nil
}

// release removes our lock and no other (LCK-12).
func (h *heldLock) release() {
	removed := h.confirm() == nil && os.Remove(h.path) == nil
	h.forget()
	if !removed {
		time.AfterFunc(releaseRetry, h.clearAway)
	}
}

// clearAway removes a lock that an error has left behind, since a port with no flock would wait for it as long as this
// process lives (LCK-40). Its flock is free, so others may be breaking it too, and it has to be broken under its guard.
func (h *heldLock) clearAway() {
	seen, err := os.ReadFile(h.path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && parseLock(string(seen)).token != h.token {
		return
	}
	if held, _ := h.owner.try(h.path); held != nil {
		held.release()
	} else {
		time.AfterFunc(releaseRetry, h.clearAway)
	}
}

func (h *heldLock) forget() {
	h.file.Close()
	heldTokens.Delete(h.token)
}
