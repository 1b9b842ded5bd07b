import com.sun.source.util.JavacTask;
import java.io.File;
import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import javax.tools.JavaCompiler;
import javax.tools.StandardJavaFileManager;
import javax.tools.ToolProvider;

/** javac parses and checks the sources in the working folder. */
final class Compile implements Work {
    private final JavaCompiler compiler = ToolProvider.getSystemJavaCompiler();
    private final StandardJavaFileManager files = compiler.getStandardFileManager(null, null, null);
    private final List<File> sources = Arrays.asList(new File(".").listFiles((folder, name) -> name.endsWith(".java")));

    @Override
    public long run() throws IOException {
        var units = files.getJavaFileObjectsFromFiles(sources);
        var task = (JavacTask) compiler.getTask(null, files, null, List.of("-proc:none"), null, units);
        long classes = 0;
        for (var element : task.analyze()) {
            classes += element.getEnclosedElements().size();
        }
        return classes;
    }
}
