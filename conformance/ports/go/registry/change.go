package registry

import (
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Event is what moves a row from one status to another.
type Event string

// The events of REG-38.
const (
	Start  Event = "start"
	Retry  Event = "retry"
	Finish Event = "finish"
	Fail   Event = "fail"
	Stop   Event = "stop"
)

var moves = map[Status]map[Event]Status{
	Provisioning: {Start: Running, Fail: Failed},
	Running:      {Retry: Provisioning, Finish: Done, Fail: Failed, Stop: Stopped},
}

const maxReason = 200 // code points (REG-40)

var safeWid = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)

// clash says whether two wids could be given the same files (REG-30).
func clash(a, b string) bool {
	a, b = upperASCII(a)+"-", upperASCII(b)+"-"
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}

// Add appends a row that owner owns (REG-29 to REG-31).
func (t *Table) Add(owner Process, now time.Time, wid string, status Status, tokens map[string]string) error {
	if !safeWid.MatchString(wid) {
		return Refuse("bad-wid", "%q does not match %s", wid, safeWid)
	}
	if status.Terminal() {
		return Refuse("illegal-move", "a row cannot begin as %s", status)
	}
	for _, line := range t.lines {
		if other := unpad(columns(line)[0]); clash(wid, other) {
			return Refuse("wid-taken", "%s clashes with %q", wid, other)
		}
	}
	var row Row
	row.put("proc", strconv.Itoa(owner.PID))
	row.put("inst", owner.Inst)
	if err := row.putAll(tokens); err != nil {
		return err
	}
	if last := len(t.lines) - 1; t.lines[last] == "" {
		t.lines = t.lines[:last]
	}
	t.lines = append(t.lines, row.line([]string{wid, FormatStamp(now), string(status)}), "")
	return nil
}

// Set sets tokens of one of owner's rows. An empty value removes its key (REG-32, REG-33).
func (t *Table) Set(owner Process, wid string, tokens map[string]string) error {
	return t.editOwn(owner, wid, func(row *Row) error { return row.set(tokens) })
}

// SetShared is Set for anyone's row. It is for tokens that several processes keep together, under the lock.
func (t *Table) SetShared(wid string, tokens map[string]string) error {
	return t.edit(wid, func(row *Row) error { return row.set(tokens) })
}

// Move changes the status of one of owner's rows. Only Fail and Stop use the reason (REG-38 to REG-42).
func (t *Table) Move(owner Process, now time.Time, wid string, event Event, reason string) error {
	return t.editOwn(owner, wid, func(row *Row) error { return row.move(now, event, reason) })
}

func (r *Row) set(tokens map[string]string) error {
	for key := range tokens {
		if r.Status.Terminal() && (key == "ended_at" || key == "fail") { // REG-41
			return Refuse("frozen", "%s is %s, so its %s stays", r.Wid, r.Status, key)
		}
	}
	return r.putAll(tokens)
}

func (r *Row) move(now time.Time, event Event, reason string) error {
	if r.Status.Terminal() {
		return Refuse("frozen", "%s is %s", r.Wid, r.Status)
	}
	next, allowed := moves[r.Status][event]
	if !allowed {
		return Refuse("illegal-move", "%s is %s, and cannot %s", r.Wid, r.Status, event)
	}
	r.Status = next
	if next.Terminal() {
		r.recordVerdict(now, reason)
	} else if event == Retry {
		retries, ok := r.Retries()
		if !ok {
			return Refuse("illegal-move", "%s has the malformed count %q", r.Wid, r.Token("retries"))
		}
		r.StartedAt = FormatStamp(now)
		r.put("retries", strconv.Itoa(retries+1))
		r.put("sess", "")
	}
	return nil
}

func (r *Row) recordVerdict(now time.Time, reason string) {
	r.put("ended_at", FormatStamp(now))
	if r.Token("state") != "" {
		r.put("state", "idle")
	}
	reason = Fold(strings.ToValidUTF8(reason, "\ufffd")) // a verdict is not refused for its reason (REG-36)
	if points := []rune(reason); len(points) > maxReason {
		reason = string(points[:maxReason])
	}
	switch {
	case r.Status == Failed && reason == "":
		r.put("fail", "no-reason-given")
	case r.Status == Failed:
		r.put("fail", reason)
	case r.Status == Stopped && reason != "":
		r.put("stop", reason)
	}
}

func (t *Table) editOwn(owner Process, wid string, change func(*Row) error) error {
	return t.edit(wid, func(row *Row) error {
		if !row.OwnedBy(owner) {
			return Refuse("not-owner", "%s does not belong to process %d", wid, owner.PID)
		}
		return change(row)
	})
}

// edit changes a copy of the one row with this wid, and writes its line only if that succeeds.
func (t *Table) edit(wid string, change func(*Row) error) error {
	before, places := t.locate(wid)
	if len(places) == 0 {
		return Refuse("not-found", "no row has the wid %q", wid)
	}
	if len(places) > 1 { // REG-37
		return Refuse("duplicate", "%d rows have the wid %q; remove all but one", len(places), wid)
	}
	row := before
	if err := change(&row); err != nil {
		return err
	}
	old := t.lines[places[0]]
	head := columns(old)[:3] // a column keeps its spelling, such as FAILED_timeout, unless it changes
	if row.StartedAt != before.StartedAt {
		head[1] = row.StartedAt
	}
	if row.Status != before.Status {
		head[2] = string(row.Status)
	}
	line := row.line(head)
	if strings.HasSuffix(old, "\r") { // REG-44
		line += "\r"
	} else if strings.HasSuffix(line, "\r") {
		line += " " // a word that has become the last would lose its CR to REG-3
	}
	t.lines[places[0]] = line
	return nil
}

// line puts the row's words behind the first three columns.
func (r Row) line(head []string) string {
	return strings.Join(head, "\t") + "\t" + strings.Join(r.words, " ")
}
