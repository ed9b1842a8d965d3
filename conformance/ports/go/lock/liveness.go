package lock

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"muster/registry"
)

// Standing is what is known of the process that a row or a lock names.
type Standing string

// Own means the asking process itself.
const (
	Alive   Standing = "alive"
	Dead    Standing = "dead"
	Unknown Standing = "unknown"
	Own     Standing = "self"
)

// The parts of an inst, after its pid (LCK-20).
const (
	instMachine = iota + 1
	instBoot
	instNamespace
	instStart
	instParts
)

const tick = 10 * time.Millisecond // the unit of a start

var (
	// A /proc from another pid namespace describes strangers.
	procIsOurs = readLink("/proc/self") == strconv.Itoa(os.Getpid())
	bootOffset = readBootOffset()
	self       = registry.Process{PID: os.Getpid(), Inst: ownInst()}
)

// Self names this process, as the owner of rows.
func Self() registry.Process { return self }

// OwnerOf probes the owner of a row.
func OwnerOf(row registry.Row) Standing {
	if row.OwnedBy(self) {
		return Own
	}
	if owner, ok := row.Owner(); ok {
		return probe(owner)
	}
	return Unknown
}

// probe follows the liveness table (LCK-5, LCK-6, LCK-21).
func probe(process registry.Process) Standing {
	namedStart := ""
	if process.Inst != "" {
		theirs, ours := splitInst(process.Inst), splitInst(self.Inst)
		switch {
		case theirs == nil || ours == nil:
			return Unknown
		case theirs[instBoot] != ours[instBoot] && theirs[instMachine] == ours[instMachine]:
			return Dead
		case theirs[instBoot] != ours[instBoot] || theirs[instNamespace] != ours[instNamespace]:
			return Unknown
		}
		namedStart = theirs[instStart]
	}
	if err := syscall.Kill(process.PID, 0); err == syscall.ESRCH {
		return Dead
	} else if err != nil && err != syscall.EPERM {
		return Unknown
	}
	zombie, start := readStat(process.PID)
	if zombie || (start != "" && namedStart != "" && !sameStart(start, namedStart)) {
		return Dead
	}
	return Alive
}

// sameStart allows for an offset that is no whole number of ticks (LCK-27).
func sameStart(one, other string) bool {
	a, errA := strconv.ParseInt(one, 10, 64)
	b, errB := strconv.ParseInt(other, 10, 64)
	return errA == nil && errB == nil && a-1 <= b && b <= a+1
}

// splitInst gives nil unless there are five parts, none empty.
func splitInst(inst string) []string {
	parts := strings.Split(inst, ":")
	if len(parts) != instParts || strings.Contains(":"+inst+":", "::") {
		return nil
	}
	return parts
}

// ownInst is empty where /proc does not tell, as on macOS (LCK-20).
func ownInst() string {
	_, start := readStat(os.Getpid())
	boot := readText("/proc/sys/kernel/random/boot_id")
	namespace := strings.Trim(readLink("/proc/self/ns/pid"), "pid:[]")
	host, err := os.Hostname()
	if err != nil || start == "" || len(boot) < 8 || namespace == "" {
		return ""
	}
	machine := sha256.Sum256([]byte(readText("/etc/machine-id") + ":" + host))
	return fmt.Sprintf("%d:%x:%s:%s:%s", os.Getpid(), machine[:4], boot[:8], namespace, start)
}

// readStat gives an empty start if nothing is known (LCK-6).
func readStat(pid int) (zombie bool, start string) {
	stat := readText(fmt.Sprintf("/proc/%d/stat", pid))
	const first = 3 // the number of the field that follows the name
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if !procIsOurs || len(fields) <= 22-first {
		return false, ""
	}
	return fields[3-first] == "Z" && fields[20-first] == "1", sinceRealBoot(fields[22-first])
}

// sinceRealBoot takes this process's time namespace out of a start (LCK-27). If a negative offset made the
// kernel's sum wrap round, this difference wraps back.
func sinceRealBoot(start string) string {
	ticks, err := strconv.ParseInt(start, 10, 64)
	if err != nil {
		return ""
	}
	return strconv.FormatInt(int64((time.Duration(ticks)*tick-bootOffset)/tick), 10)
}

// readBootOffset gives 0 where there are no time namespaces.
func readBootOffset() time.Duration {
	var seconds, nanoseconds time.Duration
	_, line, _ := strings.Cut(readText("/proc/self/timens_offsets"), "boottime")
	fmt.Sscan(line, &seconds, &nanoseconds)
	return seconds*time.Second + nanoseconds
}

// readText and readLink give "" for what cannot be read.
func readText(path string) string {
	data, _ := os.ReadFile(path)
	return strings.TrimSpace(string(data))
}

func readLink(path string) string {
	target, _ := os.Readlink(path)
	return target
}
