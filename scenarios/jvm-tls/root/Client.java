import java.io.BufferedReader;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.Arrays;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLSocket;
import javax.net.ssl.SSLSocketFactory;
import javax.net.ssl.TrustManagerFactory;

/** A TLS client that wipes all that Java lets it. It obeys a line of its input at a time, and answers each. */
final class Client {
    private static final int GARBAGE_BYTES = 1024;

    private final SSLSocketFactory sockets = trusting("/root/server.crt");
    /** Each element outlives a few collections, as a cache's would. */
    private final byte[][] recent = new byte[2048][];
    private SSLSocket kept;

    private Client() throws IOException, GeneralSecurityException {}

    public static void main(String[] arguments) throws IOException, GeneralSecurityException {
        var client = new Client();
        var commands = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.US_ASCII));
        for (String line; (line = commands.readLine()) != null; System.out.println("done")) {
            String[] words = line.split(" ");
            int[] numbers = new int[words.length - 1];
            for (int i = 0; i < numbers.length; i++) {
                numbers[i] = Integer.parseInt(words[i + 1]);
            }
            switch (words[0]) {
                case "keep" -> client.kept = client.connect(numbers[0]);
                case "log-in" -> client.logIn(numbers[0], numbers[1], numbers[2]);
                case "collect" -> System.gc();
                default -> throw new IllegalArgumentException(line);
            }
        }
    }

    private static SSLSocketFactory trusting(String certificate) throws IOException, GeneralSecurityException {
        var store = KeyStore.getInstance("JKS");
        store.load(null, null);
        try (InputStream file = new FileInputStream(certificate)) {
            store.setCertificateEntry("server", CertificateFactory.getInstance("X.509").generateCertificate(file));
        }
        var trust = TrustManagerFactory.getInstance("PKIX");
        trust.init(store);
        var context = SSLContext.getInstance("TLSv1.3");
        context.init(null, trust.getTrustManagers(), null);
        return context.getSocketFactory();
    }

    private SSLSocket connect(int port) throws IOException {
        var socket = (SSLSocket) sockets.createSocket("127.0.0.1", port);
        socket.startHandshake();
        return socket;
    }

    private void logIn(int port, int connections, int garbageKib) throws IOException {
        char[] password = readPassword();
        for (int i = 0; i < connections; i++) {
            try (SSLSocket socket = connect(port)) {
                byte[] request = new StringBuilder("GET /welcome HTTP/1.0\r\nAuthorization: ")
                        .append(password).append("\r\n\r\n").toString().getBytes(StandardCharsets.UTF_8);
                socket.getOutputStream().write(request);
                Arrays.fill(request, (byte) 0);
                allocate(garbageKib);
                if (!new String(socket.getInputStream().readAllBytes(), StandardCharsets.UTF_8).contains("Welcome")) {
                    throw new IOException("the server did not let the client in");
                }
            }
        }
        Arrays.fill(password, '\0');
    }

    private static char[] readPassword() throws IOException {
        // The JDK reads up to 8 KiB through the stack, and more through malloc.
        byte[] bytes = new byte[8193];
        try (InputStream pipe = new FileInputStream("/run/password")) {
            char[] password = new char[pipe.read(bytes)];
            for (int i = 0; i < password.length; i++) {
                password[i] = (char) (bytes[i] & 0xff);
            }
            return password;
        } finally {
            Arrays.fill(bytes, (byte) 0);
        }
    }

    private void allocate(int kib) {
        for (int i = 0; i < kib * 1024 / GARBAGE_BYTES; i++) {
            recent[i % recent.length] = new byte[GARBAGE_BYTES];
        }
    }
}
