//! Works out what a program of the host needs in order to run in the guest.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use object::elf::{EM_X86_64, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, ReadCache};

use crate::exec::WORKING_FOLDER;

const GLIBC_LOADER: &str = "/lib64/ld-linux-x86-64.so.2";
/// Debian 13 has glibc 2.41, which runs whatever an earlier one did.
const GUEST_GLIBC_MINOR: u32 = 41;
const GLIBC_LIBRARIES: &str = "libc libm libmvec libpthread libdl librt libutil libresolv libanl";
const LIBRARY_FOLDER: &str = "/opt/host-libraries";
/// Linux reads no more of a script's first line.
const SHEBANG_BYTES: u64 = 256;

/// An interpreter needs its own library, so it comes from Debian. Each has its package, unless
/// every guest has it.
const INTERPRETERS: [(&str, &str, Option<&str>); 9] = [
    ("sh", "sh", None),
    ("dash", "dash", None),
    ("bash", "bash", None),
    ("perl", "perl", Some("perl")),
    ("python", "python3", Some("python3")),
    ("ruby", "ruby", Some("ruby")),
    ("node", "node", Some("nodejs")),
    ("php", "php", Some("php-cli")),
    ("lua", "lua5.4", Some("lua5.4")),
];

/// The guest's name for an interpreter, whatever version `name` ends in, and its package.
pub fn interpreter(name: &str) -> Option<(&'static str, Option<&'static str>)> {
    let stem = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
    let known = INTERPRETERS.iter().find(|(known, ..)| *known == stem);
    known.map(|&(_, program, package)| (program, package))
}

#[derive(Debug, Default)]
pub(crate) struct Launch {
    /// What the guest executes, then its arguments, which the user's follow.
    pub command: Vec<String>,
    /// Each on the host, and in the guest. The program comes before its libraries.
    pub files: Vec<(PathBuf, String)>,
    pub package: Option<&'static str>,
    pub library_path: Option<String>,
}

impl Launch {
    pub fn of_guest_program(name: &str) -> Self {
        let (program, package) = interpreter(name).unwrap_or((name, None));
        Self {
            command: vec![program.to_owned(); 2],
            package,
            ..Self::default()
        }
    }

    pub fn of_host_file(path: &Path, keeps_libc: bool) -> io::Result<Self> {
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a file"));
        }
        let mut start = Vec::new();
        (File::open(path)?.take(SHEBANG_BYTES)).read_to_end(&mut start)?;
        let start = String::from_utf8_lossy(&start);
        match start.trim_start_matches('\u{feff}').strip_prefix("#!") {
            Some(rest) => Self::of_script(path, rest.lines().next().unwrap_or(""), keeps_libc),
            None => Self::of_binary(path, keeps_libc),
        }
    }

    fn of_script(path: &Path, line: &str, keeps_libc: bool) -> io::Result<Self> {
        let is_env = |word: &&str| word.ends_with("/env") || *word == "-S";
        let mut words = line.split_whitespace().skip_while(is_env);
        let named = words
            .next()
            .ok_or_else(|| io::Error::other("its `#!` names nothing"))?;
        let name = file_name(named.as_ref());
        let mut launch = match interpreter(&name) {
            None if named.contains('/') && Path::new(named).is_file() => {
                Self::of_binary(named.as_ref(), keeps_libc)?
            }
            _ => Self::of_guest_program(&name),
        };
        let in_guest = format!("{WORKING_FOLDER}/{}", file_name(path));
        launch.command.extend(words.map(str::to_owned));
        launch.command.push(in_guest.clone());
        launch.files.push((path.to_owned(), in_guest));
        Ok(launch)
    }

    fn of_binary(path: &Path, keeps_libc: bool) -> io::Result<Self> {
        let name = file_name(path);
        let in_guest = format!("{WORKING_FOLDER}/{name}");
        let mut launch = Self {
            command: vec![in_guest.clone(); 2],
            files: vec![(path.to_owned(), in_guest.clone())],
            ..Self::default()
        };
        match loader_of(path)? {
            None => return Ok(launch),
            Some(loader) if loader == GLIBC_LOADER => {}
            // Such as musl's, which is its whole C library.
            Some(loader) => {
                launch.files.push((loader.clone().into(), loader));
                return Ok(launch);
            }
        }

        let keeps_libc = keeps_libc || host_glibc_is_newer()?;
        let folder = format!("{LIBRARY_FOLDER}/{name}");
        for (library, on_host) in libraries_of(path)? {
            let stem = library.split('.').next();
            if keeps_libc || !GLIBC_LIBRARIES.split(' ').any(|it| Some(it) == stem) {
                launch.files.push((on_host, format!("{folder}/{library}")));
            }
        }
        if keeps_libc {
            // The loader takes the program's name, and so gives the process that name.
            let loader = format!("{folder}/loader/{name}");
            launch.files.push((GLIBC_LOADER.into(), loader.clone()));
            launch.command = vec![
                loader.clone(),
                loader,
                "--library-path".into(),
                folder,
                in_guest,
            ];
        } else if launch.files.len() > 1 {
            launch.library_path = Some(folder);
        }
        Ok(launch)
    }
}

fn file_name(path: &Path) -> String {
    (path.file_name().unwrap_or_default().to_string_lossy()).into_owned()
}

/// Whether it is a binary that nothing can be preloaded into: a static one, or one of musl's.
pub fn lacks_glibc_loader(path: &Path) -> bool {
    path.is_file() && loader_of(path).is_ok_and(|it| it.as_deref() != Some(GLIBC_LOADER))
}

/// `None` for a static program.
fn loader_of(path: &Path) -> io::Result<Option<String>> {
    let file = &ReadCache::new(File::open(path)?);
    let header = FileHeader64::<LittleEndian>::parse(file).ok();
    let header = header.filter(|it| it.e_machine(LittleEndian) == EM_X86_64);
    let segments = header.and_then(|it| it.program_headers(LittleEndian, file).ok());
    let segments = segments.filter(|it| !it.is_empty()).ok_or_else(|| {
        io::Error::other(
            "it is neither a program for x86-64 Linux nor a script that starts with `#!`",
        )
    })?;
    let loader = (segments.iter()).find_map(|it| it.interpreter(LittleEndian, file).ok()?);
    Ok(loader.map(|path| String::from_utf8_lossy(path).into_owned()))
}

fn ask_loader(arguments: &[&Path]) -> io::Result<String> {
    let output = Command::new(GLIBC_LOADER)
        .args(arguments)
        .env("LC_ALL", "C")
        .output()?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(io::Error::other(
            String::from_utf8_lossy(&output.stderr).trim(),
        )),
    }
}

/// By the name that each is asked for. This maps them, and runs none of their code.
fn libraries_of(path: &Path) -> io::Result<Vec<(String, PathBuf)>> {
    // In full, so that `$ORIGIN` is where the file really lies.
    let list = ask_loader(&["--list".as_ref(), &path.canonicalize()?])?;
    let libraries = list.lines().filter_map(|line| {
        let (name, rest) = line.trim().split_once(" => ")?;
        Some((name.to_owned(), rest.rsplit_once(" (")?.0.into()))
    });
    Ok(libraries.filter(|(name, _)| !name.contains('/')).collect())
}

fn host_glibc_is_newer() -> io::Result<bool> {
    let banner = ask_loader(&["--version".as_ref()])?;
    let minor = banner
        .split_once("version 2.")
        .and_then(|(_, rest)| rest.split('.').next());
    Ok(minor
        .and_then(|it| it.parse().ok())
        .is_none_or(|it: u32| it > GUEST_GLIBC_MINOR))
}
