//! Says how to get names for the frames that were shown without one.

use linger_pipeline::{DEBUGINFOD_VARIABLE, DebugFinder};
use linger_queries::{Run, Store};
use linger_records::CodeFile;

use crate::failure::Result;
use crate::output::{note, take_unnamed_file};

const DEBIAN_SERVER: &str = "https://debuginfod.debian.net";

/// Gives a hint for each file of the run whose unnamed frames have been printed.
pub fn hint(store: &Store, run: &Run) -> Result {
    let masks = store.masks(run, false)?;
    let (mut files, mut can_be_added) = (store.code_files(run)?, false);
    files.retain(|it| masks.apply(it.path.clone()) == it.path && take_unnamed_file(it.name()));
    for file in files {
        note(&format!(
            "hint: {} lacks symbols: {}",
            file.name(),
            advice(&file)
        ));
        can_be_added |= file.build_id.is_some() || file.debug_link.is_some();
    }
    if can_be_added {
        note("hint: `linger symbolize` takes the same options, and adds the names to this run");
    }
    Ok(())
}

/// What would supply the file's debug information.
pub fn advice(file: &CodeFile) -> String {
    let ways = format!("name its folder with --debug-dir, or a server in {DEBUGINFOD_VARIABLE}");
    match (&file.package, &file.build_id, &file.debug_link) {
        (Some(package), Some(_), _) => format!(
            "they are in Debian's package {}; add --dbgsym, or set {DEBUGINFOD_VARIABLE}={DEBIAN_SERVER}",
            debug_package(package)
        ),
        (_, Some(id), _) => {
            format!("build it with -g, or find the debug file with the build ID {id} and {ways}")
        }
        (_, None, Some(_)) => {
            "put the file that its debug link names beside it, or name that file's folder with --debug-dir".into()
        }
        (_, None, None) => "build it with -g, and do not strip it".into(),
    }
}

/// A few source packages keep all their debug files in one package of the main archive.
fn debug_package(package: &str) -> String {
    let python = package.trim_start_matches("lib").split('-').next();
    match (package, python.filter(|it| it.starts_with("python3."))) {
        ("libc6", _) => "libc6-dbg".into(),
        ("perl" | "perl-base", _) => "perl-debug".into(),
        _ if package.starts_with("libperl5") => "perl-debug".into(),
        (_, Some(python)) => format!("{python}-dbg"),
        _ => format!("{package}-dbgsym"),
    }
}

/// Prints what went wrong in the search for debug files, and tells whether anything did.
pub fn warn_of_problems(finder: &DebugFinder) -> bool {
    let problems = finder.take_problems();
    (problems.iter()).for_each(|it| note(&format!("warning: {it}")));
    !problems.is_empty()
}
