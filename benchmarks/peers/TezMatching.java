import java.lang.reflect.Proxy;
import java.util.*;
import java.util.concurrent.*;
import java.util.function.BiFunction;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.log4j.Level;
import org.apache.log4j.Logger;
import org.apache.tez.common.*;
import org.apache.tez.dag.api.*;
import org.apache.tez.dag.app.rm.YarnTaskSchedulerService;
import org.apache.tez.serviceplugins.api.TaskSchedulerContext;

/**
 * Arguments: steps in a round, waiting requests, containers, and how many of those are targets of affinity.
 * It follows benchmarks/matching.py. The client of YARN is never started, so nothing is connected to.
 */
public class TezMatching {
    static final Resource SIZE = Resource.newInstance(1024, 1);
    static final Priority PRIORITY = Priority.newInstance(1);
    static final ApplicationAttemptId APPLICATION =
            ApplicationAttemptId.newInstance(ApplicationId.newInstance(1, 1), 1);

    record Match(Object task, long container) {}

    static final Queue<Match> matches = new ConcurrentLinkedQueue<>();
    static YarnTaskSchedulerService scheduler;
    static int submitted;

    public static void main(String[] arguments) throws Exception {
        Logger.getRootLogger().setLevel(Level.OFF);
        int[] numbers = Arrays.stream(arguments).mapToInt(Integer::parseInt).toArray();
        int steps = numbers[0], waiting = numbers[1], containers = numbers[2], targets = numbers[3];
        start();
        fill(containers);
        matches.removeIf(match -> match.container < targets);
        for (int number = 0; number < waiting; number++) {
            submit(targets);
        }
        while (System.in.read() >= 0) {
            int matched = 0;
            long began = System.nanoTime();
            for (int step = 0; step < steps; step++) {
                scheduler.deallocateTask(matches.remove().task, true, null, null);
                submit(targets);
                matched += matches.size() == containers - targets ? 1 : 0;
            }
            System.out.println(System.nanoTime() - began + " " + matched);
        }
        System.exit(0);
    }

    static void start() throws Exception {
        Configuration settings = new Configuration(false);
        settings.setLong(TezConfiguration.TEZ_AM_CONTAINER_REUSE_LOCALITY_DELAY_ALLOCATION_MILLIS, 0);
        settings.setLong(TezConfiguration.TEZ_AM_CONTAINER_IDLE_RELEASE_TIMEOUT_MIN_MILLIS, -1);
        UserPayload payload = TezUtils.createUserPayloadFromConf(settings);
        ContainerSignatureMatcher signatures =
                stub(ContainerSignatureMatcher.class, (name, given) -> name.equals("union") ? given[0] : true);
        scheduler = new YarnTaskSchedulerService(stub(TaskSchedulerContext.class, (name, given) -> switch (name) {
            case "taskAllocated" ->
                    matches.add(new Match(given[0], ((Container) given[2]).getId().getContainerId()));
            case "getInitialUserPayload" -> payload;
            case "getContainerSignatureMatcher" -> signatures;
            case "getAMState" -> TaskSchedulerContext.AMState.RUNNING_APP;
            case "getAppClientPort" -> 0;
            case "isSession" -> true;
            default -> null;
        }));
        scheduler.initialize();
    }

    /** New containers are matched by a thread that start() would begin, after registering with YARN. */
    static void fill(int count) throws Exception {
        var field = YarnTaskSchedulerService.class.getDeclaredField("delayedContainerManager");
        field.setAccessible(true);
        Thread thread = (Thread) field.get(scheduler);
        thread.start();
        List<Container> containers = new ArrayList<>();
        for (int number = 0; number < count; number++) {
            submit(0);
            containers.add(Container.newInstance(id(number), NodeId.newInstance("127.0.0.1", 1), "", SIZE, PRIORITY, null));
        }
        scheduler.onContainersAllocated(containers);
        for (int tries = 0; matches.size() < count && tries < 6000; tries++) {
            Thread.sleep(10);
        }
        // No container is idle from now on, so waking the thread for each request would only slow Tez down.
        var stop = thread.getClass().getDeclaredMethod("shutdown");
        stop.setAccessible(true);
        stop.invoke(thread);
        thread.join();
    }

    static void submit(int targets) {
        Integer task = submitted++;
        if (targets == 0) {
            scheduler.allocateTask(task, SIZE, new String[] {"127.0.0.1"}, null, PRIORITY, "signature", null);
        } else {
            scheduler.allocateTask(task, SIZE, id(task % targets), PRIORITY, "signature", null);
        }
    }

    static ContainerId id(int number) {
        return ContainerId.newContainerId(APPLICATION, number);
    }

    static <T> T stub(Class<T> type, BiFunction<String, Object[], Object> answer) {
        Class<?>[] types = {type};
        return type.cast(Proxy.newProxyInstance(
                type.getClassLoader(), types, (self, method, given) -> answer.apply(method.getName(), given)));
    }
}
