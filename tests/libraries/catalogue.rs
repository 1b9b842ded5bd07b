//! The libraries and their operations, and how each library's driver is built and started.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use linger_guest_images::{Guest, GuestSpec};
use linger_support::{Answer, ROOT, Site, cache, need_host_packages, scratch_folder};

use crate::kernel;

pub struct Library {
    /// The name of its driver.
    pub name: &'static str,
    pub title: &'static str,
    pub kind: Kind,
    /// Each operation, with the form of the key file that the driver reads for it.
    operations: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    C {
        package: &'static str,
        flags: &'static str,
    },
    Rust,
    Go,
    Python,
    Kernel,
}

pub const LIBRARIES: [Library; 10] = [
    Library {
        name: "openssl",
        title: "OpenSSL",
        kind: Kind::C {
            package: "libssl-dev",
            flags: "-lcrypto",
        },
        operations: "aes-gcm:hex chacha20-poly1305:raw hmac:raw hkdf:hex pbkdf2:password \
                     x25519:pkcs8 ed25519:pkcs8 ecdsa:pkcs8 rsa:pkcs8",
    },
    Library {
        name: "libsodium",
        title: "libsodium",
        kind: Kind::C {
            package: "libsodium-dev",
            flags: "-lsodium",
        },
        operations: "aes-gcm:hex chacha20-poly1305:hex hmac:raw argon2:password x25519:hex ed25519:hex",
    },
    Library {
        name: "mbedtls",
        title: "Mbed TLS",
        kind: Kind::C {
            package: "libmbedtls-dev",
            flags: "-lmbedcrypto",
        },
        operations: "aes-gcm:hex chacha20-poly1305:raw hmac:raw hkdf:hex pbkdf2:password \
                     x25519:hex ecdsa:pkcs8 rsa:pkcs8",
    },
    Library {
        name: "nettle",
        title: "Nettle",
        kind: Kind::C {
            package: "nettle-dev",
            flags: "-lhogweed -lnettle -lgmp",
        },
        operations: "aes-gcm:hex chacha20-poly1305:raw hmac:raw hkdf:hex pbkdf2:password \
                     x25519:hex ed25519:hex ecdsa:hex rsa:pkcs1",
    },
    Library {
        name: "libgcrypt",
        title: "libgcrypt",
        kind: Kind::C {
            package: "libgcrypt20-dev",
            flags: "-lgcrypt",
        },
        operations: "aes-gcm:hex chacha20-poly1305:raw hmac:raw pbkdf2:password \
                     x25519:hex ed25519:hex ecdsa:hex rsa:pkcs1",
    },
    Library {
        name: "wolfssl",
        title: "wolfSSL",
        kind: Kind::C {
            package: "libwolfssl-dev",
            flags: "-lwolfssl",
        },
        operations: "aes-gcm:hex chacha20-poly1305:raw hmac:raw hkdf:hex pbkdf2:password \
                     x25519:hex ed25519:pkcs8 ecdsa:pkcs8 rsa:pkcs1",
    },
    Library {
        name: "rustcrypto",
        title: "RustCrypto",
        kind: Kind::Rust,
        operations: "aes-gcm:hex chacha20-poly1305:raw hmac:raw hkdf:hex argon2:password \
                     x25519:hex ed25519:pkcs8 ecdsa:pkcs8 rsa:pkcs8",
    },
    Library {
        name: "go",
        title: "Go",
        kind: Kind::Go,
        operations: "aes-gcm:hex chacha20-poly1305:raw hmac:raw hkdf:hex argon2:password \
                     x25519:hex ed25519:pkcs8 ecdsa:pkcs8 rsa:pkcs8",
    },
    Library {
        name: "python",
        title: "Python's `cryptography`",
        kind: Kind::Python,
        operations: "aes-gcm:hex chacha20-poly1305:raw hmac:raw hkdf:hex pbkdf2:password \
                     x25519:pkcs8 ed25519:pkcs8 ecdsa:pkcs8 rsa:pkcs8",
    },
    Library {
        name: "kernel",
        title: "Linux",
        kind: Kind::Kernel,
        operations: "aes-gcm:hex chacha20-poly1305:hex hmac:hex fscrypt:hex rsa:pkcs8",
    },
];

pub const PYTHON_PACKAGES: [&str; 2] = ["python3", "python3-cryptography"];

#[derive(Clone, Copy)]
pub struct Operation {
    pub name: &'static str,
    pub key_form: &'static str,
}

impl Operation {
    pub fn title(self) -> String {
        match self.name {
            "chacha20-poly1305" => "ChaCha20-Poly1305".into(),
            "argon2" => "Argon2".into(),
            "ed25519" => "Ed25519".into(),
            "fscrypt" => "fscrypt".into(),
            initials => initials.to_uppercase(),
        }
    }
}

/// A library's driver, which is ready to run.
pub struct Driver {
    pub library: &'static Library,
    pub program: PathBuf,
    /// The command that runs the same code on the host.
    pub on_host: Vec<PathBuf>,
    /// The folder that holds what was built.
    pub site: Site,
}

impl Library {
    pub fn named(name: &str) -> &'static Self {
        LIBRARIES.iter().find(|it| it.name == name).unwrap()
    }

    pub fn operations(&self) -> impl Iterator<Item = Operation> {
        self.operations.split(' ').map(|pair| {
            let (name, key_form) = pair.split_once(':').unwrap();
            Operation { name, key_form }
        })
    }

    pub fn operation(&self, name: &str) -> Operation {
        self.operations().find(|it| it.name == name).unwrap()
    }

    pub fn build(&'static self) -> Driver {
        let sources = Path::new(ROOT).join("tests/libraries/drivers");
        let site = Site::new();
        let mut program = site.path(self.name);
        let mut on_host = Vec::new();
        let compile = |flags: &str| {
            let mut gcc = Command::new("gcc");
            // With lazy binding, the loader would save registers on the stack.
            gcc.args(["-O2", "-g", "-Wall", "-Werror", "-Wl,-z,now", "-o"])
                .arg(&program);
            run(gcc
                .arg(sources.join(self.name).with_extension("c"))
                .args(flags.split_whitespace()));
        };
        match self.kind {
            Kind::C { package, flags } => {
                need_host_packages(&[package]);
                compile(flags);
            }
            Kind::Kernel => {
                compile("");
                kernel::add_guest_files(&site);
            }
            Kind::Rust => {
                let target = scratch_folder().join("rustcrypto");
                let mut cargo = Command::new("cargo");
                cargo
                    .args(["build", "--release", "--locked", "--target-dir"])
                    .arg(&target);
                run(cargo.current_dir(sources.join("rust")));
                program = target.join("release/rustcrypto");
            }
            Kind::Go => {
                if Command::new("go").arg("version").output().is_err() {
                    need_host_packages(&["golang-go"]);
                }
                let mut go = Command::new("go");
                go.args(["build", "-buildvcs=false", "-o"]).arg(&program);
                run(go.current_dir(sources.join("go")));
            }
            Kind::Python => {
                program = sources.join("python.py");
                on_host = guests_python(&site);
            }
        }
        on_host.push(program.clone());
        Driver {
            library: self,
            program,
            on_host,
            site,
        }
    }
}

impl Driver {
    pub fn version(&self) -> String {
        if self.library.kind == Kind::Kernel {
            return guest(&[]).kernel_version;
        }
        let mut command = Command::new(&self.on_host[0]);
        command.env("CRYPTOGRAPHY_OPENSSL_NO_LEGACY", "1");
        run(command.args(&self.on_host[1..]).arg("version"))
            .trim()
            .to_owned()
    }
}

/// Runs a command that must succeed, and returns its output.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    println!("{command:?}");
    Answer::of(command).expect(0).stdout
}

fn guest(packages: &[&str]) -> Guest {
    let spec = GuestSpec {
        packages: packages.iter().map(|&it| it.to_owned()).collect(),
        ..GuestSpec::default()
    };
    linger_guest_images::build(&cache(&[]), &spec).unwrap()
}

/// Copies Python and its libraries out of the guest's disk, and returns the command that runs them.
fn guests_python(site: &Site) -> Vec<PathBuf> {
    let disk = guest(&PYTHON_PACKAGES).root_disk;
    fs::create_dir(site.path("usr")).unwrap();
    let mut debugfs = Command::new("/sbin/debugfs");
    debugfs
        .args(["-R", "rdump /usr/bin /usr/lib usr"])
        .arg(disk);
    run(debugfs.current_dir(site.path("")));
    let libraries = site.path("usr/lib/x86_64-linux-gnu");
    vec![
        libraries.join("ld-linux-x86-64.so.2"),
        "--library-path".into(),
        libraries,
        site.path("usr/bin/python3"),
    ]
}
