import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.StringJoiner;

/** Runs the benchmarks' jobs with Kafka's own clients. The job and the result are those of internal/child/child.go. */
public final class Main {
    public static void main(String[] args) {
        try {
            var json = new ObjectMapper();
            JsonNode job = json.readTree(System.in);
            String task = job.get("Task").asText();
            var result = new HashMap<String, Object>(switch (task) {
                case "consume" -> Consume.run(job);
                case "keyed" -> new Counts(job).run();
                default -> throw new IllegalArgumentException("this client has no task " + task);
            });
            result.put("PeakRSS", peakRSS());
            System.out.println(json.writeValueAsString(result));
            System.exit(0);
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
    }

    static String brokers(JsonNode job) {
        var brokers = new StringJoiner(",");
        job.get("Brokers").forEach(broker -> brokers.add(broker.asText()));
        return brokers.toString();
    }

    static long cpuTime() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
    }

    private static long peakRSS() throws Exception {
        return Long.parseLong(Files.readString(Path.of("/proc/self/status")).split("VmHWM:\\s*|\\s*kB\\s*VmRSS")[1]) << 10;
    }
}
