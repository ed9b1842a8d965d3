package lock

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"muster/registry"
)

const maxLinks = 40 // as in Linux

// followLinks finds the table behind symbolic links, even if it does not exist yet (LCK-33).
// Paths are never cleaned, since ".." after a linked folder is not the folder that it seems.
func followLinks(path string) (string, error) {
	for links := 0; links <= maxLinks; links++ {
		target, err := os.Readlink(path)
		if errors.Is(err, syscall.EINVAL) || errors.Is(err, fs.ErrNotExist) {
			return path, nil
		} else if err != nil {
			return "", err
		}
		if folder, _ := filepath.Split(path); !filepath.IsAbs(target) {
			target = folder + target
		}
		path = target
	}
	return "", &fs.PathError{Op: "follow", Path: path, Err: syscall.ELOOP}
}

// createTemporary makes a file beside the table, with a new random token in its name (LCK-15).
func createTemporary(table string, mode fs.FileMode) (file *os.File, token string, err error) {
	random := make([]byte, 8)
	if _, err := rand.Read(random); err != nil {
		return nil, "", err
	}
	token = hex.EncodeToString(random)
	path := fmt.Sprintf("%s.tmp-%d-%s", table, self.PID, token)
	file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	return file, token, err
}

// replace puts data in the table's place, whole and durably (LCK-15 to LCK-18).
func replace(table string, data []byte, held *heldLock) (err error) {
	mode := fs.FileMode(0o666) // for a new table, the umask decides
	old, err := os.Stat(table)
	if err == nil {
		mode = 0o600 // until it has the old one's access
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, _, err := createTemporary(table, mode)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			file.Close()
			os.Remove(file.Name())
		}
	}()
	if old != nil {
		if err := keepOwner(file, old); err != nil {
			return err
		}
		if err := copyACL(table, file.Name()); err != nil {
			return err
		}
		if err := file.Chmod(old.Mode().Perm()); err != nil {
			return err
		}
	}
	if _, err := file.Write(data); err != nil {
		return err
	}
	if err := syncFile(file); err != nil {
		return err
	}
	if err := file.Close(); err != nil {
		return err
	}
	if err := held.confirm(); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), table); err != nil {
		return err
	}
	syncFolder(table)
	return nil
}

// keepOwner tries each alone, since a user who may not give a file away may still set its group (LCK-25).
// An error such as EIO refuses the write, which might otherwise shut the owner out.
func keepOwner(file *os.File, old fs.FileInfo) error {
	stat := old.Sys().(*syscall.Stat_t)
	for _, ids := range [][2]int{{-1, int(stat.Gid)}, {int(stat.Uid), -1}} {
		switch err := file.Chown(ids[0], ids[1]); errors.Unwrap(err) {
		case nil, syscall.EPERM, syscall.EACCES, syscall.EINVAL, syscall.ENOTSUP, syscall.ENOSYS:
		default:
			return err
		}
	}
	return nil
}

// syncFile falls back on fsync, since on macOS Sync is F_FULLFSYNC, which not every file system has (LCK-16).
func syncFile(file *os.File) error {
	err := file.Sync()
	if errors.Is(err, syscall.ENOTSUP) {
		return syscall.Fsync(int(file.Fd()))
	}
	return err
}

// syncFolder reports no failure, since the change is visible already (LCK-17).
func syncFolder(table string) {
	path, _ := filepath.Split(table)
	if folder, err := os.Open(path + "."); err == nil {
		syncFile(folder)
		folder.Close()
	}
}

// sweep removes the temporary files of dead writers, as far as it can (LCK-34).
func sweep(table string) {
	folder, name := filepath.Split(table)
	prefix := name + ".tmp-"
	entries, _ := os.ReadDir(folder + ".")
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		digits, _, dashed := strings.Cut(entry.Name()[len(prefix):], "-")
		if pid, ok := registry.ParsePID(digits); ok && dashed && probe(registry.Process{PID: pid}) == Dead {
			syscall.Unlink(folder + entry.Name())
		}
	}
}
