package lock

import (
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"muster/registry"
)

// sighting is a lock file as it was at one moment.
type sighting struct {
	content   string
	modified  time.Time
	holder    registry.Process // its PID is 0 if the lock names nobody
	token     string
	flockSaid bool
	flockFree bool
}

// look takes the bytes, the time and the flock from one open file, so that all three describe the same lock.
func look(path string) (sighting, error) {
	file, err := os.Open(path)
	if err != nil {
		return sighting{}, err
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	if err != nil {
		return sighting{}, err
	}
	info, err := file.Stat()
	if err != nil {
		return sighting{}, err
	}
	seen := parseLock(string(content))
	seen.modified = info.ModTime()
	seen.flockFree = seen.flockSaid && flock(file, syscall.LOCK_SH)
	return seen, nil
}

// flock says whether it got a flock of that kind without waiting (LCK-23).
func flock(file *os.File, kind int) bool {
	return syscall.Flock(int(file.Fd()), kind|syscall.LOCK_NB) == nil
}

// parseLock reads the content of a lock (LCK-3, LCK-4).
func parseLock(content string) sighting {
	seen := sighting{content: content}
	pid, _ := registry.ParsePID(before(content, "\t@\r\n"))
	inst := ""
	if fields := strings.Split(before(content, "\r\n"), "\t"); len(fields) >= 3 {
		parts := strings.Split(fields[2], ",")
		seen.token = parts[0]
		for _, mark := range parts[1:] {
			if mark == "flock" {
				seen.flockSaid = true
			} else if inst == "" && strings.HasPrefix(mark, "inst=") {
				inst = strings.TrimPrefix(mark, "inst=")
			}
		}
	}
	seen.holder = registry.Named(pid, inst)
	return seen
}

// before cuts text at the first of any of the delimiters.
func before(text, delimiters string) string {
	if end := strings.IndexAny(text, delimiters); end >= 0 {
		return text[:end]
	}
	return text
}

// breakable follows the table "Wait, or break?".
func (s sighting) breakable(stale time.Duration) bool {
	if s.flockSaid { // LCK-23
		return s.flockFree
	}
	if s.holder.PID != 0 && !s.holder.Is(self) { // LCK-7, LCK-8
		return probe(s.holder) == Dead
	}
	if _, held := heldTokens.Load(s.token); held { // LCK-13
		return false
	}
	return time.Since(s.modified) >= stale // LCK-9
}
