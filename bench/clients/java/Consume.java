import com.fasterxml.jackson.databind.JsonNode;
import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Reads a topic with KafkaConsumer. The work and the timing are those of internal/child/consume.go. */
final class Consume {
    /** A read is warm if the JIT compiler took less than this share of its CPU time. */
    private static final double MOST_COMPILING = 0.05;
    private static final int MOST_READS = 6;

    /** What the handler saw of one partition. */
    public static final class Totals {
        public long records, valueBytes, headerBytes;
    }

    /** Reads the whole topic again and again, each time as a new group, and returns the first read that is warm. */
    static Map<String, ?> run(JsonNode job) {
        var compiler = ManagementFactory.getCompilationMXBean();
        for (int reads = 1; ; reads++) {
            long before = compiler.getTotalCompilationTime();
            var result = read(job, job.get("Group").asText() + "-" + reads);
            long compiling = Duration.ofMillis(compiler.getTotalCompilationTime() - before).toNanos();
            if (reads == MOST_READS || reads > 1 && compiling < MOST_COMPILING * (Long) result.get("CPU")) {
                return result;
            }
        }
    }

    private static Map<String, ?> read(JsonNode job, String group) {
        var totals = new Totals[job.get("Partitions").asInt()];
        Arrays.setAll(totals, partition -> new Totals());
        String header = job.get("Header").asText();
        long unread = totals.length * job.get("PerPartition").asLong();
        // By default it checks CRCs and commits what was polled.
        Map<String, Object> settings = Map.of(
            ConsumerConfig.BOOTSTRAP_SERVERS_CONFIG, Main.brokers(job),
            ConsumerConfig.GROUP_ID_CONFIG, group,
            ConsumerConfig.AUTO_OFFSET_RESET_CONFIG, "earliest",
            ConsumerConfig.ISOLATION_LEVEL_CONFIG, "read_committed");
        long cpuBefore = Main.cpuTime();
        long began = 0;
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.subscribe(List.of(job.get("Topic").asText()));
            while (unread > 0) {
                var records = consumer.poll(Duration.ofSeconds(1));
                if (began == 0 && !records.isEmpty()) {
                    began = System.nanoTime() - (Main.cpuTime() - cpuBefore) / Runtime.getRuntime().availableProcessors();
                }
                for (var record : records) {
                    Totals sums = totals[record.partition()];
                    sums.records++;
                    sums.valueBytes += record.value().length;
                    if (!header.isEmpty()) {
                        sums.headerBytes += record.headers().lastHeader(header).value().length;
                    }
                }
                unread -= records.count();
            }
            return Map.of("Totals", totals, "CPU", Main.cpuTime() - cpuBefore, "Elapsed", System.nanoTime() - began);
        }
    }
}
