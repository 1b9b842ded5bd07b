import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.lang.ref.Reference;
import java.lang.ref.SoftReference;
import java.util.ArrayList;
import java.util.List;
import javax.management.ObjectName;

/** Leaves marked garbage in one of the ways that a collector can, and waits with one marked array alive. */
final class Leave {
    private static final int KIB = 1024;
    private static final int MIB = KIB * KIB;
    private static final int OLDEST_SURVIVOR = 15;
    private static final List<GarbageCollectorMXBean> COLLECTORS = ManagementFactory.getGarbageCollectorMXBeans();
    private static final byte[] ALIVE = Marked.array(16);

    private static final List<byte[]> held = new ArrayList<>();
    private static volatile byte[] latest;

    private Leave() {}

    public static void main(String[] arguments) throws Exception {
        switch (arguments[0]) {
            case "evacuated" -> evacuated();
            case "among-the-living" -> amongTheLiving();
            case "promoted-then-compacted" -> promotedThenCompacted();
            case "humongous" -> humongous();
            case "under-a-moved-array" -> underAMovedArray();
            case "histogram" -> histogram();
            case "shrunk" -> shrunk();
            case "idle" -> tenured();
            case "busy" -> busy();
            default -> throw new IllegalArgumentException(arguments[0]);
        }
        System.out.println("ready");
        System.in.read();
    }

    private static void hold(int bytes, int each) {
        for (int i = 0; i < bytes / each; i++) {
            held.add(Marked.array(each));
        }
    }

    private static long collections() {
        long count = 0;
        for (int i = 0; i < COLLECTORS.size(); i++) {
            count += COLLECTORS.get(i).getCollectionCount();
        }
        return count;
    }

    private static void collectYoung() {
        for (long before = collections(); collections() == before;) {
            latest = new byte[KIB];
        }
    }

    private static void evacuated() {
        hold(64 * KIB, KIB);
        collectYoung();
        hold(64 * KIB, KIB);
        held.clear();
        collectYoung();
    }

    private static void amongTheLiving() {
        for (int i = 0; i < 8 * KIB; i++) {
            held.add(i % 100 == 0 ? Marked.array(KIB) : new byte[KIB]);
        }
        System.gc();
        for (int i = 0; i < held.size(); i += 100) {
            held.set(i, null);
        }
        System.gc();
    }

    /** Dead tenured objects keep young ones alive through a young collection, but not the full one after it. */
    private static void promotedThenCompacted() {
        byte[][] tenured = new byte[64 * KIB][];
        System.gc();
        for (int i = 0; i < 12 * KIB; i++) {
            tenured[i] = Marked.array(KIB);
        }
        tenured = null;
        collectYoung();
        System.gc();
    }

    private static void humongous() {
        hold(12 * MIB, 3 * MIB / 2);
        held.clear();
        System.gc();
    }

    /** G1 moves humongous arrays as its last resort, here onto marked ones that filled their regions better. */
    private static void underAMovedArray() {
        for (int i = 0; i < 24; i++) {
            held.add(i % 2 == 0 ? new byte[6 * MIB / 10] : Marked.array(9 * MIB / 10));
        }
        var softly = new ArrayList<SoftReference<byte[]>>();
        for (int i = 1; i < held.size(); i += 2) {
            softly.add(new SoftReference<>(held.set(i, null)));
        }
        try {
            latest = new byte[60 * MIB];
        } catch (OutOfMemoryError expected) {
            Reference.reachabilityFence(softly);
        }
    }

    private static void histogram() throws Exception {
        var server = ManagementFactory.getPlatformMBeanServer();
        var commands = new ObjectName("com.sun.management:type=DiagnosticCommand");
        System.gc();
        hold(12 * MIB, KIB);
        held.clear();
        server.invoke(commands, "gcClassHistogram", new Object[] {null}, new String[] {String[].class.getName()});
        System.gc();
    }

    private static void shrunk() {
        hold(30 * MIB, KIB);
        held.clear();
        for (int i = 0; i < 5; i++) {
            System.gc();
        }
    }

    private static void tenured() {
        hold(MIB, KIB);
        for (int age = 0; age <= OLDEST_SURVIVOR; age++) {
            collectYoung();
        }
        held.clear();
    }

    private static void busy() {
        tenured();
        Thread.ofPlatform().daemon().start(() -> {
            while (true) {
                latest = new byte[KIB];
            }
        });
    }
}
