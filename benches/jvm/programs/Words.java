import java.util.Map;
import java.util.SplittableRandom;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/** Counts the words of a text, with a regular expression and streams. */
final class Words implements Work {
    private static final Pattern BLANKS = Pattern.compile("\\s+");

    private final String text = new SplittableRandom(0).ints(50_000, 0, 5000)
            .mapToObj(word -> "W" + Integer.toString(word * word, 36))
            .collect(Collectors.joining(" "));

    @Override
    public long run() {
        Map<String, Long> counts =
                BLANKS.splitAsStream(text).collect(Collectors.groupingBy(String::toLowerCase, Collectors.counting()));
        return counts.hashCode();
    }
}
