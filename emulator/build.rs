//! Holds `src/child/qemu/abi.rs` to `abi.h`, the header through which Rust and QEMU call each other.
//!
//! This script writes a C program that includes the header, and runs it. The program prints Rust:
//! the header's constants, and assertions of the size of each struct and the place and size of each
//! field. A struct `linger_foo` is `Foo` in Rust, and a constant `LINGER_BAR` is `BAR`.
//!
//! It also hashes the code that reads a guest's kernel, for the key of the cached check of that reading.

use std::error::Error;
use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use regex_lite::Regex;

const HEADER: &str = "qemu/overlay/linger/abi.h";
const PRINTER: &str = "abi-printer.h";
const READERS: [&str; 5] = [
    "../introspection/src",
    "../records/src",
    "journal/src",
    "observers/src",
    "src",
];

fn main() -> Result<(), Box<dyn Error>> {
    let mut hasher = DefaultHasher::new();
    for folder in READERS {
        println!("cargo::rerun-if-changed={folder}");
        hash_files(folder.as_ref(), &mut hasher)?;
    }
    println!("cargo::rustc-env=LINGER_READER_HASH={:x}", hasher.finish());

    println!("cargo::rerun-if-changed={HEADER}");
    println!("cargo::rerun-if-changed={PRINTER}");
    let (here, out) = (env::current_dir()?, PathBuf::from(env::var("OUT_DIR")?));
    let (source, program) = (out.join("print-abi.c"), out.join("print-abi"));
    fs::write(&source, printer_of(&fs::read_to_string(HEADER)?)?)?;

    let mut compile = cc::Build::new().try_get_compiler()?.to_command();
    for header in [HEADER, PRINTER] {
        compile.arg("-include").arg(here.join(header));
    }
    compile
        .args(["-Wall", "-Werror", "-o"])
        .args([&program, &source]);
    output_of(&mut compile)?;
    Ok(fs::write(
        out.join("abi.rs"),
        output_of(&mut Command::new(program))?,
    )?)
}

fn hash_files(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if !path.is_dir() {
        (path, fs::read(path)?).hash(hasher);
        return Ok(());
    }
    let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    paths.iter().try_for_each(|path| hash_files(path, hasher))
}

fn output_of(command: &mut Command) -> Result<Vec<u8>, Box<dyn Error>> {
    let output = command.output()?;
    match output.status.success() {
        true => Ok(output.stdout),
        false => Err(format!("{command:?}: {}", String::from_utf8_lossy(&output.stderr)).into()),
    }
}

/// Writes a C program with one call of a macro of `PRINTER` for each thing that the header declares.
fn printer_of(header: &str) -> Result<String, Box<dyn Error>> {
    let header = Regex::new(r"(?s)/\*.*?\*/")?.replace_all(header, "");
    let constants = Regex::new(r"#define LINGER_(\w+) |\n +LINGER_(\w+),")?;
    let structs = Regex::new(r"struct linger_(\w+) \{([^}]*)\}")?;
    // A field is a pointer to a function, or else its name comes last, perhaps before a length.
    let field_name = Regex::new(r"\(\*(\w+)\)|(\w+)(?:\[\w+\])?$")?;

    let mut calls = String::new();
    for (_, [name]) in constants.captures_iter(&header).map(|it| it.extract()) {
        writeln!(calls, "CONSTANT({name});")?;
    }
    for (_, [name, fields]) in structs.captures_iter(&header).map(|it| it.extract()) {
        let capitalised = |word: &str| word[..1].to_uppercase() + &word[1..];
        let in_rust = String::from_iter(name.split('_').map(capitalised));
        writeln!(calls, "STRUCT({name}, {in_rust});")?;
        for field in fields.split(';').map(str::trim).filter(|it| !it.is_empty()) {
            let found = field_name.captures(field);
            let (_, [field]) = found
                .ok_or_else(|| format!("no name in {field}"))?
                .extract();
            writeln!(calls, "FIELD({name}, {in_rust}, {field});")?;
        }
    }
    Ok(format!("int main(void) {{\n{calls}}}\n"))
}
