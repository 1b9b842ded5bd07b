//! Works out what a program from the host needs in order to run in the guest.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use linger_scenario_format::launch::{Launch, Libc, Placement, WORKING_FOLDER, interpreter};
use linger_scenario_format::limits;
use object::elf::{EM_386, EM_X86_64, FileHeader32, FileHeader64, Machine};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, ReadCache};
use walkdir::WalkDir;

const GLIBC_LOADER: &str = "/lib64/ld-linux-x86-64.so.2";
/// The loaders of 32-bit glibc and of musl, which the guest lacks. Each can list a program's libraries.
const OTHER_LOADERS: [&str; 2] = ["/lib/ld-linux.so.2", "/lib/ld-musl-x86_64.so.1"];
/// Debian 13 has glibc 2.41, which can run a program that was linked against any earlier version.
const GUEST_GLIBC_MINOR: u32 = 41;
const GLIBC_LIBRARIES: &str = "libc libm libmvec libpthread libdl librt libutil libresolv libanl";
const LIBRARY_FOLDER: &str = "/opt/host-libraries";
/// Linux reads at most this much of a script's first line.
const SHEBANG_BYTES: u64 = 256;
/// These hold many programs, and a copy would replace the guest's own.
const SYSTEM_FOLDERS: [&str; 6] = [
    "/",
    "/usr",
    "/usr/local",
    "/usr/lib",
    "/usr/libexec",
    "/usr/lib/x86_64-linux-gnu",
];

/// Returns the files to copy into the guest for the binary or script at `path`, and the command
/// that starts it there.
pub fn find(path: &Path, libc: Libc, placement: Placement) -> io::Result<Launch> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    let mut start = Vec::new();
    (File::open(path)?.take(SHEBANG_BYTES)).read_to_end(&mut start)?;
    let start = String::from_utf8_lossy(&start);
    let (in_guest, folder) = match placement {
        Placement::Alone => (alone_in_guest(path), None),
        Placement::InItsFolder => {
            let path = path.canonicalize()?;
            (path.to_string_lossy().into_owned(), Some(folder_of(&path)?))
        }
    };
    let launch = match start.trim_start_matches('\u{feff}').strip_prefix("#!") {
        Some(rest) => launch_script(path, in_guest, rest.lines().next().unwrap_or(""), libc)?,
        None => launch_binary(path, in_guest, folder.as_deref(), libc)?,
    };
    Ok(Launch { folder, ..launch })
}

fn alone_in_guest(path: &Path) -> String {
    format!("{WORKING_FOLDER}/{}", file_name(path))
}

/// A program in `bin` usually looks for its files in `../lib`.
fn folder_of(program: &Path) -> io::Result<PathBuf> {
    let mut folders = program.ancestors().skip(1);
    let folder = folders.find(|it| !it.ends_with("bin") && !it.ends_with("sbin"));
    match folder.filter(|it| !SYSTEM_FOLDERS.map(Path::new).contains(it)) {
        Some(folder) => Ok(folder.to_owned()),
        None => Err(io::Error::other(
            "it has no folder of its own to take along; copy the files that it needs, or install its Debian package",
        )),
    }
}

/// The libraries that a program's plug-ins need. One that the host cannot load needs none.
fn libraries_of_plug_ins(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> {
    let walk = WalkDir::new(folder).sort_by_file_name().into_iter();
    let plug_ins = (walk.take(limits::GUEST_FILES).flatten()).filter(|it| {
        it.file_type().is_file() && it.path().extension().is_some_and(|it| it == "so")
    });
    plug_ins.flat_map(|it| libraries_of(GLIBC_LOADER, it.path()).unwrap_or_default())
}

/// Whether `path` is a binary that does not use glibc's loader, such as a static one or one linked
/// against musl. No library can be preloaded into such a binary.
pub fn lacks_glibc_loader(path: &Path) -> bool {
    path.is_file() && loader_of(path).is_ok_and(|it| it.as_deref() != Some(GLIBC_LOADER))
}

fn launch_script(path: &Path, in_guest: String, shebang: &str, libc: Libc) -> io::Result<Launch> {
    let is_env = |word: &&str| word.ends_with("/env") || *word == "-S";
    let mut words = shebang.split_whitespace().skip_while(is_env);
    let named = words
        .next()
        .ok_or_else(|| io::Error::other("its `#!` line does not name an interpreter"))?;
    let name = file_name(named.as_ref());
    let mut launch = match interpreter(&name) {
        None if named.contains('/') && Path::new(named).is_file() => {
            launch_binary(named.as_ref(), alone_in_guest(named.as_ref()), None, libc)?
        }
        _ => Launch::of_guest_program(&name),
    };
    launch.command.extend(words.map(str::to_owned));
    launch.command.push(in_guest.clone());
    launch.files.push((path.to_owned(), in_guest));
    Ok(launch)
}

fn launch_binary(
    path: &Path,
    in_guest: String,
    own_folder: Option<&Path>,
    libc: Libc,
) -> io::Result<Launch> {
    let name = file_name(path);
    let mut launch = Launch {
        command: vec![in_guest.clone(); 2],
        files: vec![(path.to_owned(), in_guest.clone())],
        ..Launch::default()
    };
    let folder = format!("{LIBRARY_FOLDER}/{name}");
    match loader_of(path)? {
        None => return Ok(launch),
        Some(loader) if loader == GLIBC_LOADER => {}
        // Any other loader is copied as it is. Only one that is known is run on the host.
        Some(loader) => {
            if OTHER_LOADERS.contains(&&*loader) {
                let libraries = libraries_of(&loader, path)?.into_iter();
                // musl's loader is its libc.
                for (library, on_host) in libraries.filter(|it| it.1 != Path::new(&loader)) {
                    launch.files.push((on_host, format!("{folder}/{library}")));
                    launch.library_path = Some(folder.clone());
                }
            }
            launch.files.push((loader.clone().into(), loader));
            return Ok(launch);
        }
    }

    let uses_host_libc = libc == Libc::Host || host_glibc_is_newer();
    let mut libraries = libraries_of(GLIBC_LOADER, path)?;
    let linked = libraries.len();
    libraries.extend(own_folder.into_iter().flat_map(libraries_of_plug_ins));
    let (mut search_path, mut seen) = (vec![folder.clone()], HashSet::new());
    for (index, (library, on_host)) in libraries.into_iter().enumerate() {
        let stem = library.split('.').next();
        let is_guests = !uses_host_libc && GLIBC_LIBRARIES.split(' ').any(|it| Some(it) == stem);
        if is_guests || !seen.insert(library.clone()) {
            continue;
        }
        // A library in the program's folder stays there, since it too may look beside itself.
        let place = on_host.with_file_name("").canonicalize()?;
        if own_folder.is_none_or(|it| !place.starts_with(it)) {
            launch.files.push((on_host, format!("{folder}/{library}")));
        } else if index < linked {
            let (place, path) = (place.display().to_string(), on_host.canonicalize()?);
            search_path.extend((!search_path.contains(&place)).then_some(place));
            launch.files.push((on_host, path.display().to_string()));
        }
    }
    let search_path = search_path.join(":");
    if uses_host_libc {
        // The loader's copy is named after the program, so that the process gets the program's name.
        let loader = format!("{folder}/loader/{name}");
        launch.files.push((GLIBC_LOADER.into(), loader.clone()));
        launch.command = vec![
            loader.clone(),
            loader,
            "--library-path".into(),
            search_path,
            in_guest,
        ];
    } else if launch.files.len() > 1 {
        launch.library_path = Some(search_path);
    }
    Ok(launch)
}

fn file_name(path: &Path) -> String {
    (path.file_name().unwrap_or_default().to_string_lossy()).into_owned()
}

/// Returns the path of a binary's dynamic loader, or `None` if the binary is static.
fn loader_of(path: &Path) -> io::Result<Option<String>> {
    let file = &ReadCache::new(File::open(path)?);
    let loader = interpreter_in::<FileHeader64<_>>(file, EM_X86_64)
        .or_else(|| interpreter_in::<FileHeader32<_>>(file, EM_386));
    loader.ok_or_else(|| {
        io::Error::other(
            "it is neither a program for x86-64 Linux nor a script that starts with `#!`",
        )
    })
}

/// Gives `None` unless the file is a program for this machine.
fn interpreter_in<H: FileHeader<Endian = LittleEndian>>(
    file: &ReadCache<File>,
    machine: Machine,
) -> Option<Option<String>> {
    let header = H::parse(file)
        .ok()
        .filter(|it| it.e_machine(LittleEndian) == machine)?;
    let segments = header
        .program_headers(LittleEndian, file)
        .ok()
        .filter(|it| !it.is_empty())?;
    let loader = (segments.iter()).find_map(|it| it.interpreter(LittleEndian, file).ok()?);
    Some(loader.map(|path| String::from_utf8_lossy(path).into_owned()))
}

fn ask_loader(loader: &str, arguments: &[&Path]) -> io::Result<String> {
    let output = Command::new(loader)
        .args(arguments)
        .env("LC_ALL", "C")
        .output()
        .map_err(|cause| {
            io::Error::other(format!(
                "its loader {loader} does not run on this host: {cause}"
            ))
        })?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(io::Error::other(
            String::from_utf8_lossy(&output.stderr).trim(),
        )),
    }
}

/// Returns the soname and the host's path of each library that a binary loads. The loader maps the
/// libraries to find this out, but runs none of their code.
fn libraries_of(loader: &str, path: &Path) -> io::Result<Vec<(String, PathBuf)>> {
    // Symbolic links are resolved, so that `$ORIGIN` is the folder that really holds the binary.
    let list = ask_loader(loader, &["--list".as_ref(), &path.canonicalize()?])?;
    let libraries = list.lines().filter_map(|line| {
        let (name, rest) = line.trim().split_once(" => ")?;
        Some((name.to_owned(), rest.rsplit_once(" (")?.0.into()))
    });
    Ok(libraries.filter(|(name, _)| !name.contains('/')).collect())
}

/// A version that cannot be read counts as newer, because the host's own glibc always works.
fn host_glibc_is_newer() -> bool {
    // Before glibc 2.33, the loader takes this option for a program's name, and fails.
    let Ok(banner) = ask_loader(GLIBC_LOADER, &["--version".as_ref()]) else {
        return false;
    };
    let minor = banner
        .split_once("version 2.")
        .and_then(|(_, rest)| rest.split('.').next());
    minor
        .and_then(|it| it.parse().ok())
        .is_none_or(|it: u32| it > GUEST_GLIBC_MINOR)
}
