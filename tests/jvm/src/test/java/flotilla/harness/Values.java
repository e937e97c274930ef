package flotilla.harness;

import java.util.List;
import java.util.stream.IntStream;

/** Values for records. */
public final class Values {
    private Values() {}

    /** {@code numbered("line", 0, 2)} is "line 0" and "line 1". */
    public static List<String> numbered(String word, int from, int until) {
        return IntStream.range(from, until)
                .mapToObj(number -> word + " " + number)
                .toList();
    }
}
