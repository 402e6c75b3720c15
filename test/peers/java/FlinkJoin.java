import java.io.FileReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;
import org.apache.flink.api.common.JobStatus;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/** Runs Flink SQL in an embedded cluster. Its arguments are a settings file and a script that ends with an INSERT. */
public class FlinkJoin {
  public static void main(String[] args) {
    try {
      var settings = new Properties();
      settings.load(new FileReader(args[0]));
      var configuration = new Configuration();
      settings.forEach((name, value) -> configuration.setString((String) name, (String) value));
      var tables = TableEnvironment.create(configuration);
      TableResult job = null;
      for (String statement : Files.readString(Path.of(args[1])).strip().split(";")) {
        job = tables.executeSql(statement);
      }
      while (job.getJobClient().orElseThrow().getJobStatus().get() != JobStatus.RUNNING) {
        Thread.sleep(50);
      }
      System.out.println("The join is RUNNING");
      job.await();
    } catch (Exception e) {
      e.printStackTrace();
    }
    Runtime.getRuntime().halt(1);
  }
}
