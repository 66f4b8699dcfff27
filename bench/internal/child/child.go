// Package child is what a client's process shares with the harness: the job that arrives on its standard input, the
// result that leaves on its standard output, and the measuring in between. It imports no Kafka client.
package child

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"os"
	"runtime/pprof"
	"strings"
	"syscall"
	"time"
)

// Job is one run of one client.
type Job struct {
	Task         string
	Brokers      []string
	Group, Topic string
	Partitions   int
	PerPartition int64         // how many records each partition holds
	Header       string        // the header that the handler looks up, if any
	Stall        time.Duration // above zero: the handler blocks for this long, and the heap is watched
	Idle         time.Duration // above zero: the client stays for this long after the last record, and is watched
	CAFile       string        // if set, the client connects with TLS and trusts this authority
	Via          string        // if set, the address of a link that all connections go through
	Keys         int64         // how many keys a job that parks makes of the records
	Sending      Sending
	Flow         Flow
	Counting     Counting
	CPUProfile   string
}

// Dial opens a connection to a broker.
func (j Job) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, cmp.Or(j.Via, addr))
	if err == nil && j.Via != "" {
		_, err = fmt.Fprintln(conn, addr)
	}
	return conn, err
}

// Result is what a run measured.
type Result struct {
	Totals     []Totals      // by partition
	CPU        time.Duration // user and system, from making the client to the last record
	Elapsed    time.Duration // from the first record to the last, plus the CPU time before the first over the cores
	Start      time.Duration // from making the client to the first record
	Stop       time.Duration // from the last record until the client is closed
	PeakRSS    int64
	LiveHeap   int64         // the most seen during a stall
	Written    int64         // bytes, by a producer
	P50, P99   time.Duration // from send to handler
	IdleCPU    time.Duration
	IdleMemory int64 // live heap and stacks

	SinceAssigned time.Duration // from the assignment until each partition's last record is delivered

	Join, Leave Change
	Parked      Parked
}

// Parked is what a run measured of parked records.
type Parked struct {
	Records, Heap  int64
	Restore, Drain time.Duration
}

// Task does a job with one client, set up in one way.
type Task func(Job) (Result, error)

// Main is a client's main function. It runs the task that the job names.
func Main(tasks map[string]Task) {
	log.SetFlags(0)
	if err := serve(tasks); err != nil {
		log.Fatal(err)
	}
}

func serve(tasks map[string]Task) error {
	var job Job
	if err := json.NewDecoder(os.Stdin).Decode(&job); err != nil {
		return fmt.Errorf("read the job: %w", err)
	}
	task, ok := tasks[job.Task]
	if !ok {
		return fmt.Errorf("this client has no task %q", job.Task)
	}
	if job.CPUProfile != "" {
		file, err := os.Create(job.CPUProfile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	result, err := task(job)
	if err != nil {
		return err
	}
	if result.PeakRSS, err = peakRSS(); err != nil {
		return fmt.Errorf("read the peak RSS, which needs Linux: %w", err)
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}

// CPUTime returns the user and system time of all the process's threads so far, those of C libraries included.
func CPUTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// peakRSS avoids getrusage, whose maximum survives exec and so would count the harness's memory.
func peakRSS() (int64, error) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib int64
	_, err = fmt.Sscan(rest, &kib)
	return kib << 10, err
}
