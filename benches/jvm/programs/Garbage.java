/** Allocates arrays that it never uses: the most that a thread can give the agent to do. */
final class Garbage implements Work {
    private final byte[][] latest = new byte[1024][];

    @Override
    public long run() {
        for (int i = 0; i < latest.length; i++) {
            latest[i] = new byte[1024];
        }
        return latest.length;
    }
}
