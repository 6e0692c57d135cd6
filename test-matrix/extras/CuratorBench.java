import java.util.Scanner;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryOneTime;

/** For each number of milliseconds that it reads, prints the lock cycles a second of one caller. */
public class CuratorBench {
  public static void main(String[] args) throws Exception {
    try (CuratorFramework client = CuratorFrameworkFactory.newClient(args[0], new RetryOneTime(100))) {
      client.start();
      InterProcessMutex mutex = new InterProcessMutex(client, "/curator/0");
      Scanner input = new Scanner(System.in);
      while (input.hasNextLong()) System.out.println(rate(mutex, input.nextLong()));
    }
  }

  static double rate(InterProcessMutex mutex, long millis) throws Exception {
    long start = System.nanoTime();
    long cycles = 0;
    for (; System.nanoTime() - start < millis * 1_000_000; cycles++) {
      mutex.acquire();
      mutex.release();
    }
    return cycles * 1e9 / (System.nanoTime() - start);
  }
}
