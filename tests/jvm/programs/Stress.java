import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import java.util.zip.Deflater;

/** Threads keep a changing graph in a tight heap, and check every byte of it. The argument is the steps of each. */
final class Stress {
    private static final int THREADS = 3;
    private static final int SLOTS = 1500;
    private static final byte[] ALIVE = Marked.array(16);

    private Stress() {}

    private record Node(byte fill, byte[] payload, Node next) {
        static Node of(SplittableRandom random, int size, Node next) {
            var node = new Node((byte) random.nextInt(1, 128), Marked.array(size), next);
            Arrays.fill(node.payload, 0, size - 16, node.fill);
            return node;
        }

        void check() {
            for (int i = 0; i < payload.length; i++) {
                int inMark = i - (payload.length - 16);
                if (payload[i] != (inMark < 0 ? fill : (byte) (0x80 + inMark))) {
                    throw new AssertionError("byte " + i + " of " + payload.length + " is " + payload[i]);
                }
            }
            if (next != null) {
                next.check();
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        int steps = Integer.parseInt(arguments[0]);
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < THREADS; i++) {
            var random = new SplittableRandom(i);
            threads.add(Thread.ofPlatform().start(() -> work(random, steps)));
        }
        for (Thread thread : threads) {
            thread.join();
        }
        exhaust();
        System.gc();
        System.out.println("ready");
        System.in.read();
    }

    private static void work(SplittableRandom random, int steps) {
        Node[] slots = new Node[SLOTS];
        Node huge = null;
        var deflater = new Deflater(Deflater.BEST_SPEED);
        byte[] deflated = new byte[4096];
        for (int step = 1; step <= steps; step++) {
            int slot = random.nextInt(SLOTS);
            if (slots[slot] != null) {
                slots[slot].check();
            }
            Node next = random.nextInt(4) == 0 ? slots[random.nextInt(SLOTS)] : null;
            slots[slot] = Node.of(random, random.nextInt(16, 6000), next);
            if (step % 500 == 0) {
                if (huge != null) {
                    huge.check();
                }
                huge = Node.of(random, random.nextInt(500_000, 2_500_000), null);
                // Native code holds the array, and so holds off collections.
                deflater.reset();
                deflater.setInput(huge.payload);
                deflater.deflate(deflated);
            }
            if (step % 20_000 == 0) {
                System.gc();
            }
        }
        deflater.end();
    }

    /** Running out of memory takes the collectors down their rarest paths. */
    private static void exhaust() {
        var random = new SplittableRandom(0);
        List<Node> all = new ArrayList<>(100_000);
        try {
            while (true) {
                all.add(Node.of(random, all.size() % 400 == 0 ? 700_000 : 5000, null));
            }
        } catch (OutOfMemoryError expected) {
            for (int i = 0; i < all.size(); i++) {
                all.get(i).check();
            }
        }
    }
}
