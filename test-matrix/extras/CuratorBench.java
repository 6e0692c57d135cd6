import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryOneTime;

/** Prints the lock cycles a second of one caller. Arguments: the address, and milliseconds to warm up and to measure. */
public class CuratorBench {
  public static void main(String[] args) throws Exception {
    try (CuratorFramework client = CuratorFrameworkFactory.newClient(args[0], new RetryOneTime(100))) {
      client.start();
      InterProcessMutex mutex = new InterProcessMutex(client, "/curator/0");
      rate(mutex, Long.parseLong(args[1]));
      System.out.println(rate(mutex, Long.parseLong(args[2])));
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
