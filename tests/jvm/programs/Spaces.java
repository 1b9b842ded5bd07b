import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/** Ends with a copy of its input in each space of the heap, all of them made from what compiled code wrote. */
final class Spaces {
    private static final int LENGTH = 16;
    /** The ends of a vectorised loop go a byte at a time. */
    private static final int MIDDLE = 112;
    private static final int OVER_HALF_A_REGION = 600_000;
    private static final Object[] KEPT = new Object[5];
    private static volatile byte[] latest;

    private Spaces() {}

    public static void main(String[] arguments) throws IOException {
        byte[] input = new byte[256];
        byte[] secret = new byte[256];
        for (int i = 0; i < 2000; i++) {
            flip(input, secret);
        }
        new FileInputStream(FileDescriptor.in).read(input, MIDDLE, LENGTH);
        flip(input, secret);
        flip(secret, secret);
        Arrays.fill(input, (byte) 0);

        KEPT[0] = new String(secret, MIDDLE, LENGTH, StandardCharsets.ISO_8859_1);
        Arrays.fill(secret, (byte) 0);
        System.gc();
        String tenured = (String) KEPT[0];
        KEPT[1] = "\u20ac".concat(tenured);
        // The JDK writes this through a block from malloc.
        try (var nowhere = new FileOutputStream("/dev/null")) {
            nowhere.write(garbageWith(tenured, 100_000));
        }
        for (int i = 0; i < 5; i++) {
            latest = garbageWith(tenured, 400_000);
        }
        for (var young = new WeakReference<>(new Object()); !young.refersTo(null);) {
            latest = new byte[1024];
        }
        byte[] inEden = tenured.getBytes(StandardCharsets.ISO_8859_1);
        KEPT[2] = inEden;
        KEPT[3] = ByteBuffer.allocateDirect(LENGTH).put(inEden);
        KEPT[4] = Arrays.copyOf(inEden, OVER_HALF_A_REGION);
        Runtime.getRuntime().halt(0);
    }

    /** It has so many copies that later allocation does not overwrite them all. */
    private static byte[] garbageWith(String secret, int size) {
        byte[] garbage = new byte[size];
        for (int at = 0; at + LENGTH <= size; at += 8192) {
            for (int i = 0; i < LENGTH; i++) {
                garbage[at + i] = (byte) secret.charAt(i);
            }
        }
        return garbage;
    }

    private static void flip(byte[] from, byte[] to) {
        for (int i = 0; i < from.length; i++) {
            to[i] = (byte) (from[i] ^ 0x55);
        }
    }
}
