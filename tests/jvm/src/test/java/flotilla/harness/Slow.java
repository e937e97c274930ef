package flotilla.harness;

import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import org.junit.jupiter.api.Tag;

/** Runs only in {@code scripts/test-jvm --all}, or when its class is named. */
@Tag("slow")
@Retention(RetentionPolicy.RUNTIME)
public @interface Slow {}
