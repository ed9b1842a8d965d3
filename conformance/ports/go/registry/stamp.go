package registry

import (
	"regexp"
	"strings"
	"time"
)

const stampLayout = "2006-01-02_15:04:05"

// time.Parse alone would take a fraction of a second, or an hour of one digit (REG-23).
var stampPattern = regexp.MustCompile(`^\d{4}-\d\d-\d\d_\d\d:\d\d:\d\dZ?$`)

// FormatStamp writes an instant in UTC, rounded down to a second (REG-21).
func FormatStamp(at time.Time) string { return at.UTC().Format(stampLayout) + "Z" }

// ParseStamp reads a stamp, which is in zone unless it ends in Z (REG-21 to REG-23).
func ParseStamp(stamp string, zone *time.Location) (at time.Time, ok bool) {
	wall, err := time.Parse(stampLayout, strings.TrimSuffix(stamp, "Z"))
	if err != nil || !stampPattern.MatchString(stamp) {
		return time.Time{}, false
	}
	if strings.HasSuffix(stamp, "Z") {
		return wall, true
	}
	// time.Date leaves open which of a repeated hour it gives. The later one has tomorrow's offset (REG-22).
	for _, nearby := range []time.Time{wall.Add(24 * time.Hour), wall, wall.Add(-24 * time.Hour)} {
		_, offset := nearby.In(zone).Zone()
		at = wall.Add(-time.Duration(offset) * time.Second)
		if _, actual := at.In(zone).Zone(); actual == offset {
			break
		}
	}
	return at, true
}

// Reached says whether a stamp is limitMs old. If its age is not known, nothing may be decided by time (REG-24).
func Reached(stamp string, zone *time.Location, now time.Time, limitMs int64) (reached, known bool) {
	at, ok := ParseStamp(stamp, zone)
	if !ok || at.After(now) {
		return false, false
	}
	return now.UnixMilli()-at.UnixMilli() >= limitMs, true // a Duration ends at 292 years
}
