import com.netflix.fenzo.*;
import com.netflix.fenzo.plugins.BinPackingFitnessCalculators;
import java.util.*;
import org.apache.log4j.Level;
import org.apache.log4j.Logger;
import org.apache.mesos.Protos;

/** Arguments: tasks, nodes, and cores on each node. Every task takes one core and 1 GiB. */
public class FenzoPlacement {
    public static void main(String[] arguments) throws Exception {
        Logger.getRootLogger().setLevel(Level.OFF);
        int[] numbers = Arrays.stream(arguments).mapToInt(Integer::parseInt).toArray();
        while (System.in.read() >= 0) {
            place(numbers[0], numbers[1], numbers[2]);
        }
        System.exit(0);
    }

    static void place(int taskCount, int nodeCount, int cores) {
        TaskScheduler scheduler = new TaskScheduler.Builder()
                .withFitnessCalculator(BinPackingFitnessCalculators.cpuMemBinPacker)
                .withFitnessGoodEnoughFunction(fitness -> true)
                .withLeaseOfferExpirySecs(1_000_000)
                .withLeaseRejectAction(lease -> {})
                .build();
        List<VirtualMachineLease> nodes = new ArrayList<>();
        for (int number = 0; number < nodeCount; number++) {
            nodes.add(new Node("n" + number, cores, cores * 1024, System.currentTimeMillis()));
        }
        scheduler.scheduleOnce(new ArrayList<>(), nodes);
        List<TaskRequest> tasks = new ArrayList<>();
        for (int number = 0; number < taskCount; number++) {
            tasks.add(new Task("w" + number, "q" + number % 2));
        }

        long began = System.nanoTime();
        SchedulingResult result = scheduler.scheduleOnce(tasks, new ArrayList<>());
        long took = System.nanoTime() - began;

        int placed = result.getResultMap().values().stream().mapToInt(n -> n.getTasksAssigned().size()).sum();
        System.out.println(took + " " + placed);
        scheduler.shutdown();
    }

    record Node(String hostname, double cpuCores, double memoryMB, long getOfferedTime)
            implements VirtualMachineLease {
        public String getId() { return hostname; }
        public String getVMID() { return hostname; }
        public double networkMbps() { return 0; }
        public double diskMB() { return 0; }
        public List<Range> portRanges() { return List.of(); }
        public Protos.Offer getOffer() { return null; }
        public Map<String, Protos.Attribute> getAttributeMap() { return Collections.emptyMap(); }
        public Double getScalarValue(String name) { return null; }
        public Map<String, Double> getScalarValues() { return Collections.emptyMap(); }
    }

    record Task(String getId, String taskGroupName) implements TaskRequest {
        public double getCPUs() { return 1; }
        public double getMemory() { return 1024; }
        public double getNetworkMbps() { return 0; }
        public double getDisk() { return 0; }
        public int getPorts() { return 0; }
        public Map<String, Double> getScalarRequests() { return null; }
        public Map<String, NamedResourceSetRequest> getCustomNamedResources() { return Map.of(); }
        public List<ConstraintEvaluator> getHardConstraints() { return null; }
        public List<VMTaskFitnessCalculator> getSoftConstraints() { return null; }
        public void setAssignedResources(AssignedResources resources) {}
        public AssignedResources getAssignedResources() { return null; }
    }
}
