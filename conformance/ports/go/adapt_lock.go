package main

import (
	"os"
	"strconv"
	"time"

	"muster/lock"
	"muster/registry"
)

func (o object) settings() lock.Settings {
	duration := func(key string) time.Duration { return time.Duration(o.integer(key)) * time.Millisecond }
	return lock.Settings{Stale: duration("stale_ms"), Timeout: duration("timeout_ms"), Poll: duration("poll_ms")}
}

func lockedAdd(args object) (object, error) {
	return object{}, lock.Update(args.text("path"), args.settings(), func(table *registry.Table) error {
		return table.Add(lock.Self(), time.Now(), args.text("wid"), registry.Running, nil)
	})
}

func lockedIncrement(args object) (object, error) {
	var count int
	err := lock.Update(args.text("path"), args.settings(), func(table *registry.Table) error {
		if path, given := args["pause"].(string); given {
			if err := pause(path); err != nil {
				return err
			}
		}
		row, _ := table.Find(args.text("wid"))
		count, _ = strconv.Atoi(row.Token("count"))
		count++
		return table.SetShared(args.text("wid"), map[string]string{"count": strconv.Itoa(count)})
	})
	return object{"count": count}, err
}

// pause creates a file, and waits until the suite has removed it.
func pause(path string) error {
	if err := os.WriteFile(path, nil, 0o644); err != nil {
		return err
	}
	for {
		if _, err := os.Stat(path); err != nil {
			return nil
		}
		time.Sleep(2 * time.Millisecond)
	}
}

func judgeOwner(table *registry.Table, args object) (object, error) {
	row, _ := table.Find(args.text("wid"))
	return object{"owner": lock.OwnerOf(row)}, nil
}
