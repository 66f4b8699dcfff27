import com.fasterxml.jackson.databind.JsonNode;
import java.nio.ByteBuffer;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** Runs a keyed job with Kafka Streams. The job, the work and the result are those of internal/child/keyed.go. */
final class Counts {
    private static final String STORE = "counts";
    private static final int STRIDE = 16;

    private final JsonNode job;
    private final CompletableFuture<Long> lastDelivery = new CompletableFuture<>();
    private final Set<Integer> finished = ConcurrentHashMap.newKeySet();
    private final AtomicLong seen = new AtomicLong();
    private final AtomicLong assigned = new AtomicLong();
    private final AtomicBoolean warm = new AtomicBoolean();
    private volatile long began = System.nanoTime();
    private volatile long cpuBefore;

    Counts(JsonNode job) {
        this.job = job;
    }

    Map<String, Long> run() throws Exception {
        var bytes = Serdes.ByteArray();
        var main = Thread.currentThread();
        var topology = new Topology()
            .addSource("input", bytes.deserializer(), bytes.deserializer(), job.get("Topic").asText())
            .addProcessor("count", () -> {
                // A stream thread makes a task's processors when the task is assigned, before it restores.
                if (Thread.currentThread() != main) {
                    assigned.compareAndSet(0, System.nanoTime());
                }
                return new Count();
            }, "input")
            // RocksDB behind a cache, as the DSL's aggregations have.
            .addStateStore(Stores.keyValueStoreBuilder(Stores.persistentKeyValueStore(STORE), bytes, bytes).withCachingEnabled(), "count");
        var streams = new KafkaStreams(topology, settings());
        streams.setUncaughtExceptionHandler(e -> {
            lastDelivery.completeExceptionally(e);
            return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
        });
        streams.start();
        long sinceAssigned = lastDelivery.get() - assigned.get();
        // By default it stays in the group, and the next run would wait for its session to end.
        streams.close(CloseOptions.groupMembershipOperation(CloseOptions.GroupMembershipOperation.LEAVE_GROUP));
        return Map.of("Elapsed", System.nanoTime() - began, "CPU", Main.cpuTime() - cpuBefore, "SinceAssigned", sinceAssigned);
    }

    private Properties settings() {
        var settings = new Properties();
        settings.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, Main.brokers(job));
        settings.put(StreamsConfig.APPLICATION_ID_CONFIG, job.get("Group").asText());
        settings.put(StreamsConfig.STATE_DIR_CONFIG, job.at("/Counting/Dir").asText());
        settings.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
        settings.put(StreamsConfig.NUM_STREAM_THREADS_CONFIG, Runtime.getRuntime().availableProcessors());
        return settings;
    }

    private final class Count implements Processor<byte[], byte[], Void, Void> {
        private final int stateBytes = job.at("/Counting/StateBytes").asInt();
        private final long warmAt = job.at("/Counting/Warm").asLong();
        private ProcessorContext<Void, Void> context;
        private KeyValueStore<byte[], byte[]> store;
        private long end;

        @Override
        public void init(ProcessorContext<Void, Void> context) {
            this.context = context;
            store = context.getStateStore(STORE);
            end = job.at("/Counting/Ends").get(context.taskId().partition()).asLong();
        }

        @Override
        public void process(Record<byte[], byte[]> record) {
            byte[] state = store.get(record.key());
            var next = ByteBuffer.wrap(state == null ? new byte[stateBytes] : state.clone());
            if (state == null) {
                ThreadLocalRandom.current().nextBytes(next.array());
                next.putLong(0, 0);
            }
            long count = next.getLong(0) + 1;
            long want = ByteBuffer.wrap(record.value()).getLong();
            if (count != want) {
                throw new IllegalStateException("a record brought its key to " + count + ", not " + want);
            }
            store.put(record.key(), next.putLong(0, count).array());

            long offset = context.recordMetadata().orElseThrow().offset();
            if (offset % STRIDE == 0 && seen.addAndGet(STRIDE) >= warmAt && !warm.getAndSet(true)) {
                began = System.nanoTime();
                cpuBefore = Main.cpuTime();
            }
            if (offset == end - 1 && finished.add(context.taskId().partition()) && finished.size() == job.get("Partitions").asInt()) {
                lastDelivery.complete(System.nanoTime());
            }
        }
    }
}
