import java.io.File;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLException;
import javax.net.ssl.TrustManagerFactory;

/** Both ends of a TLS 1.3 connection, in memory: a handshake, then 64 KiB each way. */
final class Tls implements Work {
    private static final int PAYLOAD = 64 << 10;

    private final SSLContext context = SSLContext.getInstance("TLSv1.3");
    private final ByteBuffer toServer = ByteBuffer.allocate(2 * PAYLOAD);
    private final ByteBuffer toClient = ByteBuffer.allocate(2 * PAYLOAD);
    private final ByteBuffer received = ByteBuffer.allocate(3 * PAYLOAD);

    Tls() throws IOException, GeneralSecurityException {
        char[] password = "benchmark".toCharArray();
        var store = KeyStore.getInstance(new File(System.getProperty("keys")), password);
        var keys = KeyManagerFactory.getInstance("PKIX");
        keys.init(store, password);
        var trust = TrustManagerFactory.getInstance("PKIX");
        trust.init(store);
        context.init(keys.getKeyManagers(), trust.getTrustManagers(), null);
        context.getServerSessionContext().setSessionCacheSize(100);
    }

    @Override
    public long run() throws SSLException {
        SSLEngine client = context.createSSLEngine();
        SSLEngine server = context.createSSLEngine();
        client.setUseClientMode(true);
        server.setUseClientMode(false);
        ByteBuffer request = ByteBuffer.allocate(PAYLOAD);
        ByteBuffer response = ByteBuffer.allocate(PAYLOAD);
        toServer.clear();
        toClient.clear();
        for (received.clear(); received.position() < 2 * PAYLOAD;) {
            client.wrap(request, toServer);
            receive(server, toServer);
            server.wrap(response, toClient);
            receive(client, toClient);
        }
        return received.position();
    }

    private void receive(SSLEngine engine, ByteBuffer wire) throws SSLException {
        engine.unwrap(wire.flip(), received);
        wire.compact();
        for (Runnable task; (task = engine.getDelegatedTask()) != null;) {
            task.run();
        }
    }
}
