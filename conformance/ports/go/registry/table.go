// Package registry reads and edits the table of workers, as spec/registry.md defines it.
package registry

import (
	"errors"
	"io/fs"
	"os"
	"strings"
)

const byteOrderMark = "\xef\xbb\xbf"

// Table holds the file's lines as they are, so that a change keeps all that it does not touch (REG-43, REG-44).
type Table struct {
	mark  string   // the byte order mark, if there is one (REG-4)
	lines []string // the last is what follows the final LF
}

// Parse never fails: an unreadable line costs only itself (REG-1, REG-6).
func Parse(data []byte) *Table {
	text := string(data)
	body := strings.TrimPrefix(text, byteOrderMark)
	return &Table{text[:len(text)-len(body)], strings.Split(body, "\n")}
}

// Load reads a table, with no lock. Only a missing file is empty (REG-5, LCK-14).
func Load(path string) (*Table, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return Parse(data), nil
}

// Bytes is the content of the file.
func (t *Table) Bytes() []byte { return []byte(t.mark + strings.Join(t.lines, "\n")) }

// Rows lists the rows in file order.
func (t *Table) Rows() []Row {
	var rows []Row
	for _, line := range t.lines {
		if row, ok := parseRow(line); ok {
			rows = append(rows, row)
		}
	}
	return rows
}

// Find gives the last row with this wid (REG-13).
func (t *Table) Find(wid string) (Row, bool) {
	row, places := t.locate(wid)
	return row, len(places) > 0
}

// locate gives the last row with this wid, and the line numbers of all that have it.
func (t *Table) locate(wid string) (last Row, places []int) {
	for place, line := range t.lines {
		if row, ok := parseRow(line); ok && row.Wid == wid {
			last, places = row, append(places, place)
		}
	}
	return last, places
}

// Summary counts the rows of one process. ByState covers the RUNNING rows alone.
type Summary struct {
	Total    int
	ByStatus map[Status]int
	ByState  map[string]int
}

// Summary counts the rows that are the process's own (REG-27, REG-28).
func (t *Table) Summary(process Process) Summary {
	summary := Summary{
		ByStatus: map[Status]int{Running: 0, Done: 0, Failed: 0},
		ByState:  map[string]int{"idle": 0, "in-turn": 0, "running": 0},
	}
	for _, row := range t.Rows() {
		if !row.OwnedBy(process) {
			continue
		}
		summary.Total++
		summary.ByStatus[row.Status]++
		if row.Status == Running {
			state := row.Token("state")
			if _, known := summary.ByState[state]; !known {
				state = "running"
			}
			summary.ByState[state]++
		}
	}
	return summary
}
