package lock

import (
	"io/fs"
	"syscall"
)

// KeepsACL says whether a table keeps its ACL on this system, whatever its mode (LCK-29).
const KeepsACL = true

const (
	aclAttribute      = "system.posix_acl_access"
	maxAttributeBytes = 65536 // as in Linux
)

// copyACL also removes an ACL that the new file has from its folder, if the old one has none (LCK-26).
func copyACL(from, to string) error {
	acl := make([]byte, maxAttributeBytes)
	size, err := syscall.Getxattr(from, aclAttribute, acl)
	if err == nil {
		err = syscall.Setxattr(to, aclAttribute, acl[:size], 0)
	} else if meansNoACL(err) {
		if err = syscall.Removexattr(to, aclAttribute); meansNoACL(err) {
			return nil
		}
	}
	if err != nil {
		return &fs.PathError{Op: "copy the ACL of", Path: from, Err: err}
	}
	return nil
}

func meansNoACL(err error) bool { return err == syscall.ENODATA || err == syscall.ENOTSUP }
