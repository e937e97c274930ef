package flotilla.harness;

import static org.awaitility.Awaitility.await;

import java.io.IOException;
import java.time.Duration;
import java.util.concurrent.ExecutionException;
import org.awaitility.core.ThrowingRunnable;

/** Waiting for a condition. Tests never assert on speed. */
public final class Waiting {
    /** How long anything may take before its test fails. {@code -Dpatience=SECONDS} changes it. */
    public static final Duration PATIENCE = Duration.ofSeconds(Long.getLong("patience", 120));

    private Waiting() {}

    /** Repeats an assertion until it holds. A failed admin call or connection counts as "not yet". */
    public static void eventually(ThrowingRunnable assertion) {
        await().atMost(PATIENCE)
                .pollDelay(Duration.ZERO)
                .pollInterval(Duration.ofMillis(50))
                .pollInSameThread()
                .dontCatchUncaughtExceptions()
                .ignoreExceptionsMatching(error -> error instanceof ExecutionException || error instanceof IOException)
                .untilAsserted(assertion);
    }
}
