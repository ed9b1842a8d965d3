package registry

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Status is the third column, in its plain upper-case spelling.
type Status string

// The statuses of REG-11 and REG-12.
const (
	Provisioning Status = "PROVISIONING"
	Running      Status = "RUNNING"
	Done         Status = "DONE"
	Failed       Status = "FAILED"
	Stopped      Status = "STOPPED"
)

// Terminal says whether the row has had its verdict.
func (s Status) Terminal() bool { return s != Provisioning && s != Running }

// Row is a readable line of the table.
type Row struct {
	Wid       string
	StartedAt string
	Status    Status
	words     []string
}

// Process names a process. Inst is empty if it has none (LCK-20).
type Process struct {
	PID  int
	Inst string
}

// Named is the process that a row or a lock names. An inst left by an earlier owner is ignored (LCK-20).
func Named(pid int, inst string) Process {
	if !strings.HasPrefix(inst, strconv.Itoa(pid)+":") {
		inst = ""
	}
	return Process{pid, inst}
}

// Is says whether both name one process, as far as can be told (LCK-20).
func (p Process) Is(other Process) bool {
	return p.PID == other.PID && (p.Inst == "" || other.Inst == "" || p.Inst == other.Inst)
}

var countPattern = regexp.MustCompile(`^[0-9]{1,9}$`)

// ParsePID reads a pid (REG-18).
func ParsePID(text string) (pid int, ok bool) {
	number, err := strconv.ParseUint(text, 10, 31)
	if err != nil || number == 0 {
		return 0, false
	}
	return int(number), true
}

// columns cuts a line at its first three tabs, and keeps the padding (REG-3, REG-7, REG-10).
func columns(line string) []string {
	return strings.SplitN(strings.TrimSuffix(line, "\r"), "\t", 4)
}

func unpad(column string) string { return strings.Trim(column, " ") }

// upperASCII differs from strings.ToUpper, which would turn "ſ" into "S" (REG-12).
func upperASCII(text string) string {
	upper := []byte(text)
	for i, letter := range upper {
		if 'a' <= letter && letter <= 'z' {
			upper[i] -= 'a' - 'A'
		}
	}
	return string(upper)
}

func parseStatus(text string) (Status, bool) {
	switch word := Status(upperASCII(text)); word {
	case Provisioning, Running, Done, Stopped:
		return word, true
	default:
		return Failed, strings.HasPrefix(string(word), string(Failed))
	}
}

// parseRow fails for a line that is blank or unreadable (REG-5, REG-6).
func parseRow(line string) (Row, bool) {
	cells := columns(line)
	if len(cells) < 3 || !utf8.ValidString(line) {
		return Row{}, false
	}
	status, known := parseStatus(unpad(cells[2]))
	row := Row{Wid: unpad(cells[0]), StartedAt: unpad(cells[1]), Status: status}
	if len(cells) == 4 {
		row.words = strings.FieldsFunc(cells[3], func(r rune) bool { return r == ' ' || r == '\t' }) // REG-16
	}
	return row, known && row.Wid != "" && row.StartedAt != ""
}

// Token is the first value of key, or "" if it is absent (REG-15).
func (r Row) Token(key string) string {
	for _, word := range r.words {
		if value, ok := valueIn(word, key); ok {
			return value
		}
	}
	return ""
}

// agreedPID is the pid on which all occurrences of key agree, or 0. Given says whether any has a value.
func (r Row) agreedPID(key string) (pid int, given bool) {
	first, agreed := r.Token(key), true
	for _, word := range r.words {
		if value, ok := valueIn(word, key); ok {
			given = given || value != ""
			agreed = agreed && value == first
		}
	}
	if agreed {
		pid, _ = ParsePID(first)
	}
	return pid, given
}

// Owner fails if the row has no owner, or an unknown one (REG-25, REG-26).
func (r Row) Owner() (owner Process, ok bool) {
	pid, given := r.agreedPID("proc")
	if !given {
		pid, _ = r.agreedPID("pid")
	}
	return Named(pid, r.Token("inst")), pid != 0
}

// OwnedBy says whether the row is the process's own, which one with only `pid` never is (REG-27).
func (r Row) OwnedBy(process Process) bool {
	owner, ok := r.Owner()
	return ok && r.Token("proc") != "" && owner.Is(process)
}

// Retries fails if the count is malformed, and then no retry is left (REG-19, REG-20).
func (r Row) Retries() (count int, ok bool) {
	text := r.Token("retries")
	count, _ = strconv.Atoi(text)
	return count, text == "" || countPattern.MatchString(text)
}
