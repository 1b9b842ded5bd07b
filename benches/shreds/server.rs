//! A lighttpd on the loopback, and a client for it.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::Duration;

use linger_support::bench::Result;
use tempfile::TempDir;

const PAGE: &str = "Welcome\n";
/// The credentials are `bob:builder`, in base64.
const REQUEST: &str =
    "GET /page HTTP/1.1\r\nHost: example\r\nAuthorization: Basic Ym9iOmJ1aWxkZXI=\r\n\r\n";

pub struct Server {
    process: Child,
    address: SocketAddr,
    _folder: TempDir,
}

impl Server {
    pub fn start(root: &Path) -> Result<Self> {
        let folder = TempDir::new()?;
        fs::create_dir(folder.path().join("www"))?;
        fs::write(folder.path().join("www/page"), PAGE)?;
        fs::write(
            folder.path().join("passwords"),
            "alice:wonder\nbob:builder\n",
        )?;
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let example = fs::read_to_string(root.join("etc/lighttpd.conf"))?;
        let configuration = format!("{example}server.port = {}\n", address.port());
        fs::write(folder.path().join("lighttpd.conf"), configuration)?;
        let mut command = Command::new(root.join("usr/bin/lighttpd"));
        command.arg("-Dm").arg(root.join("usr/lib/lighttpd"));
        command.args(["-f", "lighttpd.conf"]);
        command
            .env("BIND", address.ip().to_string())
            .current_dir(&folder);
        let process = command.spawn()?;
        let server = Self {
            process,
            address,
            _folder: folder,
        };
        let is_up = (0..100).any(|_| {
            sleep(Duration::from_millis(50));
            server.log_in(1).is_ok()
        });
        Ok(is_up
            .then_some(server)
            .ok_or(format!("{command:?} does not answer"))?)
    }

    /// Logs in `times` times on one connection.
    pub fn log_in(&self, times: usize) -> Result<()> {
        let (mut connection, mut piece) = (TcpStream::connect(self.address)?, [0; 1024]);
        for _ in 0..times {
            connection.write_all(REQUEST.as_bytes())?;
            let mut reply = Vec::new();
            while !reply.ends_with(PAGE.as_bytes()) {
                match connection.read(&mut piece)? {
                    0 => return Err(String::from_utf8_lossy(&reply).into()),
                    length => reply.extend(&piece[..length]),
                }
            }
        }
        Ok(())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
