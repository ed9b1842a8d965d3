//go:build !linux

package lock

// copyACL does nothing here, since the standard library reaches ACLs only on Linux (LCK-26).
func copyACL(from, to string) error { return nil }
