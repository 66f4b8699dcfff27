package deadletter

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"slices"

	bolt "go.etcd.io/bbolt"
)

const (
	// spillAfter is how many ids an index keeps in memory.
	spillAfter = 1 << 16
	// perTransaction bounds the pages that a write holds in memory.
	perTransaction = 1 << 12
	// Longer ids are hashed. The rest stay as they are, so that neighbours share pages.
	maxID = 200
	// closed is the offset of an id whose latest record is a tombstone.
	closed = -1
)

var bucket = []byte("offsets")

// index maps each id of one partition to the offset of its open entry. It is
// written, and then read.
type index struct {
	dir     string
	recent  map[string]int64
	db      *bolt.DB // nil until the first spill
	reading *bolt.Tx
	spilled *bolt.Bucket
}

func indexKey(id []byte) []byte {
	if len(id) == 0 || len(id) > maxID {
		sum := sha256.Sum256(id)
		return sum[:]
	}
	return id
}

// set returns how many ids it moved to disk.
func (x *index) set(id []byte, offset int64) (int, error) {
	if key := string(indexKey(id)); offset == closed && x.db == nil {
		delete(x.recent, key)
	} else {
		x.recent[key] = offset
	}
	if len(x.recent) < spillAfter {
		return 0, nil
	}
	return spillAfter, x.spill()
}

func (x *index) spill() error {
	if x.db == nil {
		file, err := os.CreateTemp(x.dir, "troupe-deadletter-*.db")
		if err != nil {
			return err
		}
		// Nothing outlives the scan, so nothing need reach the disk.
		options := &bolt.Options{NoSync: true, NoGrowSync: true, NoFreelistSync: true, FreelistType: bolt.FreelistMapType}
		options.OpenFile = func(string, int, os.FileMode) (*os.File, error) { return file, nil }
		x.db, err = bolt.Open(file.Name(), 0o600, options)
		if err != nil {
			return errors.Join(err, os.Remove(file.Name()))
		}
	}
	defer clear(x.recent)
	for keys := range slices.Chunk(slices.Sorted(maps.Keys(x.recent)), perTransaction) {
		if err := x.db.Update(func(tx *bolt.Tx) error { return x.write(tx, keys) }); err != nil {
			return err
		}
	}
	return nil
}

func (x *index) write(tx *bolt.Tx, keys []string) error {
	b, err := tx.CreateBucketIfNotExists(bucket)
	for i := 0; i < len(keys) && err == nil; i++ {
		if offset := x.recent[keys[i]]; offset == closed {
			err = b.Delete([]byte(keys[i]))
		} else {
			err = b.Put([]byte(keys[i]), binary.AppendVarint(nil, offset))
		}
	}
	return err
}

// seal ends the writing.
func (x *index) seal() (err error) {
	if x.db != nil {
		x.reading, err = x.db.Begin(false)
		if err == nil {
			x.spilled = x.reading.Bucket(bucket)
		}
	}
	return err
}

// isOpen reports whether the entry at offset is the id's latest record.
func (x *index) isOpen(id []byte, offset int64) bool {
	key := indexKey(id)
	latest, ok := x.recent[string(key)]
	if !ok && x.spilled != nil {
		var size int
		latest, size = binary.Varint(x.spilled.Get(key))
		ok = size > 0
	}
	return ok && latest == offset
}

func (x *index) remove() {
	if x.reading != nil {
		_ = x.reading.Rollback()
	}
	if x.db != nil {
		path := x.db.Path()
		_, _ = x.db.Close(), os.Remove(path) // the scan's result stands either way
	}
}
