//! Makes the tables of docs/libraries.md, in `target/tmp/libraries/tables.md`.
//!
//! `LINGER_TEST_ROWS` is a regular expression that selects rows by names such as `openssl/rsa`. The
//! other rows stay as an earlier run left them. `LINGER_TEST_KEYS` sets the number of keys.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::{env, fs};

use linger_support::scratch_folder;
use regex_lite::Regex;

use crate::catalogue::LIBRARIES;
use crate::row::{self, Effort};

#[test]
#[ignore = "about 300 plays; the other tests of this program are its short form"]
fn every_operation_of_every_library() {
    let wanted = Regex::new(&env::var("LINGER_TEST_ROWS").unwrap_or_default()).unwrap();
    let effort = Effort {
        keys: env::var("LINGER_TEST_KEYS").map_or(3, |it| it.parse().unwrap()),
        runs_key_finder: true,
    };
    let folder = scratch_folder().join("libraries");
    fs::create_dir_all(&folder).unwrap();
    let (mut tables, mut tried, mut wrong) = (String::new(), 0, Vec::new());

    for library in &LIBRARIES {
        let part = |name: &str| folder.join(format!("{}-{name}", library.name));
        let driver = LazyLock::new(|| {
            let driver = library.build();
            let heading = format!(
                "\n### {} {}\n\n{}",
                library.title,
                driver.version(),
                row::HEADER
            );
            fs::write(part("heading"), heading).unwrap();
            driver
        });
        for operation in library.operations() {
            let name = format!("{}/{}", library.name, operation.name);
            if wanted.is_match(&name) {
                println!("== {name}");
                tried += 1;
                // One wrong row must not hide the others.
                let row = catch_unwind(AssertUnwindSafe(|| {
                    row::examine(&driver, operation, effort)
                }));
                let row = row.unwrap_or_else(|_| {
                    wrong.push(name);
                    format!("| {} | The test fails. |\n", operation.title())
                });
                print!("{row}");
                fs::write(part(operation.name), row).unwrap();
            }
        }
        let parts = ["heading"]
            .into_iter()
            .chain(library.operations().map(|it| it.name));
        tables.extend(parts.filter_map(|name| fs::read_to_string(part(name)).ok()));
    }
    fs::write(folder.join("tables.md"), tables).unwrap();
    assert!(tried > 0, "LINGER_TEST_ROWS selects no row");
    assert!(wrong.is_empty(), "{wrong:?}");
}
