package registry

import (
	"regexp"
	"sort"
	"strings"
	"unicode/utf8"
)

var (
	safeKey    = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]*$`)
	whitespace = regexp.MustCompile(
		`[\x00-\x20\x7f-\xa0\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{feff}]+`)

	addresses = map[string]bool{"sess": true, "host": true, "source": true, "parent": true, "report_to": true}
	ownerKeys = map[string]bool{"proc": true, "pid": true, "inst": true}
)

// canonical is the usual spelling of a key (REG-17).
func canonical(key string) string {
	if key == "workspace" {
		return "ws"
	}
	return key
}

// valueIn gives the value of a word, if that is a token with this key (REG-14).
func valueIn(word, key string) (string, bool) {
	name, value, found := strings.Cut(word, "=")
	return value, found && name != "" && canonical(name) == canonical(key)
}

// Fold makes text one word to every reader (REG-34, REG-35).
func Fold(text string) string {
	return strings.ReplaceAll(strings.Trim(whitespace.ReplaceAllString(text, " "), " "), " ", "-")
}

// put leaves one occurrence of key, in the place of the first, or none if value is empty (REG-32).
func (r *Row) put(key, value string) {
	var words []string
	pending := value != ""
	token := canonical(key) + "=" + value
	for _, word := range r.words {
		if _, matches := valueIn(word, key); !matches {
			words = append(words, word)
		} else if pending {
			words, pending = append(words, token), false
		}
	}
	if pending {
		words = append(words, token)
	}
	r.words = words
}

// putAll checks, folds and puts a caller's tokens.
func (r *Row) putAll(tokens map[string]string) error {
	for _, key := range orderedKeys(tokens) {
		value := tokens[key]
		folded := Fold(value)
		switch {
		case !safeKey.MatchString(key) || ownerKeys[key]: // REG-32: the owner stays
			return Refuse("bad-value", "the key %q cannot be set", key)
		case !utf8.ValidString(value): // REG-36
			return Refuse("bad-value", "the value of %s is not UTF-8", key)
		case addresses[key] && folded != value:
			return Refuse("bad-value", "folding %s=%q would name another session", key, value)
		}
		r.put(key, folded)
	}
	return nil
}

// orderedKeys puts addresses first, so that `sess` stands before all free text (REG-35).
func orderedKeys(tokens map[string]string) []string {
	keys := make([]string, 0, len(tokens))
	for key := range tokens {
		keys = append(keys, key)
	}
	sort.Strings(keys)
	sort.SliceStable(keys, func(i, j int) bool { return addresses[keys[i]] && !addresses[keys[j]] })
	return keys
}
