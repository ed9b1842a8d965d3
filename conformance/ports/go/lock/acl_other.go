//go:build !linux

package lock

// KeepsACL says whether a table keeps its ACL on this system, whatever its mode (LCK-29).
const KeepsACL = false

// copyACL does nothing here, since the standard library reaches ACLs only on Linux (LCK-26).
func copyACL(from, to string) error { return nil }
