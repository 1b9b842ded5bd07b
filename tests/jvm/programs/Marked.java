/** Arrays that a search of memory can tell from all else. */
final class Marked {
    private Marked() {}

    /** The mark, 0x80 to 0x8f, is at the end, which is the last part to be overwritten. */
    static byte[] array(int size) {
        byte[] array = new byte[size];
        for (int i = 0; i < 16; i++) {
            array[size - 16 + i] = (byte) (0x80 + i);
        }
        return array;
    }
}
