import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.SplittableRandom;

/** Transactions on a table of 50,000 accounts, in H2's memory. */
final class Sql implements Work {
    private static final int ACCOUNTS = 50_000;

    private final Connection database = DriverManager.getConnection("jdbc:h2:mem:");
    private final SplittableRandom random = new SplittableRandom(0);
    private final PreparedStatement pay;
    private final PreparedStatement list;

    Sql() throws SQLException {
        try (var statement = database.createStatement()) {
            statement.execute("CREATE TABLE accounts (id INT PRIMARY KEY, name VARCHAR, balance BIGINT)"
                    + " AS SELECT x, 'customer ' || x, 0 FROM system_range(0, " + ACCOUNTS + ")");
        }
        pay = database.prepareStatement("UPDATE accounts SET balance = balance + ? WHERE id = ?");
        list = database.prepareStatement("SELECT name FROM accounts WHERE id BETWEEN ?1 AND ?1 + 19 ORDER BY balance");
        database.setAutoCommit(false);
    }

    @Override
    public long run() throws SQLException {
        long changed = 0;
        for (int amount : new int[] {-5, 5}) {
            pay.setInt(1, amount);
            pay.setInt(2, random.nextInt(ACCOUNTS));
            changed += pay.executeUpdate();
        }
        database.commit();
        list.setInt(1, random.nextInt(ACCOUNTS - 20));
        try (var rows = list.executeQuery()) {
            while (rows.next()) {
                changed += rows.getString(1).indexOf(' ');
            }
        }
        return changed;
    }
}
