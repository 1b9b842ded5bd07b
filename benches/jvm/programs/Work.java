import com.sun.management.ThreadMXBean;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;

/** One unit of work, which always gives the same number. */
interface Work {
    long run() throws Exception;

    /** Works for the milliseconds on each line of input. Answers with the units, nanoseconds and bytes that went by. */
    static void main(String[] arguments) throws Exception {
        var work = (Work) Class.forName(arguments[0]).getDeclaredConstructor().newInstance();
        long result = work.run();
        var threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.US_ASCII));
        for (String line; (line = input.readLine()) != null;) {
            long allocated = threads.getCurrentThreadAllocatedBytes();
            long start = System.nanoTime();
            long end = start + Long.parseLong(line) * 1_000_000;
            int units = 0;
            for (; System.nanoTime() < end; units++) {
                if (work.run() != result) {
                    throw new AssertionError("the result changed");
                }
            }
            long took = System.nanoTime() - start;
            System.out.println("done " + units + " " + took + " " + (threads.getCurrentThreadAllocatedBytes() - allocated));
        }
    }
}
