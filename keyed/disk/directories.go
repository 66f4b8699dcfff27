package disk

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

// A disk with more than this free is not short of room, however large it is.
const plenty = 4 << 30

var partitionDirectory = regexp.MustCompile(`-\d+-[0-9a-f]{16}\.troupe$`)

// directoryName has a digest because a topic's name may be too long for a file's, or differ from another in case alone.
func directoryName(topic string, partition int32) string {
	digest := sha256.Sum256([]byte(topic))
	return fmt.Sprintf("%.200s-%d-%x.troupe", url.QueryEscape(topic), partition, digest[:8])
}

// sweep removes the directories of closed partitions, oldest first, while they are past the retention or the disk is
// short of room. What it cannot remove is left for the next time.
func (s *Store) sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	entries, _ := os.ReadDir(s.dir)
	var closed []fs.FileInfo
	for _, entry := range entries {
		if s.open[filepath.Join(s.dir, entry.Name())] != nil || !partitionDirectory.MatchString(entry.Name()) {
			continue
		}
		if info, err := entry.Info(); err == nil {
			closed = append(closed, info)
		}
	}
	slices.SortFunc(closed, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, info := range closed {
		if time.Since(info.ModTime()) < s.retention && !s.isShortOfRoom() {
			return
		}
		_ = s.fs.RemoveAll(filepath.Join(s.dir, info.Name()))
	}
}

func (s *Store) isShortOfRoom() bool {
	usage, err := s.fs.GetDiskUsage(s.dir)
	return err == nil && usage.AvailBytes < min(usage.TotalBytes/10, plenty)
}
