package producer

import (
	"encoding/binary"
	"hash/crc32"
	"hash/fnv"
	"math"
)

// Murmur2 is where Java's producer puts a key: by its MurmurHash2, with Kafka's seed.
func Murmur2(key []byte, partitions int32) int32 {
	const seed, mix = 0x9747b28c, 0x5bd1e995
	h := seed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		k := binary.LittleEndian.Uint32(key) * mix
		h = h*mix ^ (k^k>>24)*mix
	}
	if len(key) > 0 {
		for i, b := range key {
			h ^= uint32(b) << (8 * i)
		}
		h *= mix
	}
	h = (h ^ h>>13) * mix
	return int32((h^h>>15)&math.MaxInt32) % partitions
}

// CRC32 is where librdkafka's default partitioner puts a key that is not empty.
func CRC32(key []byte, partitions int32) int32 {
	return int32(crc32.ChecksumIEEE(key) % uint32(partitions))
}

// FNV1a is where sarama's default partitioner puts a key. The hash is signed, and the remainder loses its sign.
func FNV1a(key []byte, partitions int32) int32 {
	h := fnv.New32a()
	_, _ = h.Write(key) // a hash never fails
	remainder := int32(h.Sum32()) % partitions
	return max(remainder, -remainder)
}
