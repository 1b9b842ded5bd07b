//! Keeps the files whose frames lack debug information, so that a stored run can get names later.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use linger_records::{CodeFile, FileAddress, Frame, ReleaseKind};
use rusqlite::{Connection, Row, TransactionBehavior, params};

use super::file::{self, Store, collect};
use super::read::runs::Run;
use super::write::{check_can_save, freer_depth, insert_stacks};
use crate::error::{Error, Result};

pub(super) fn insert_files(connection: &Connection, run_id: i64, files: &[CodeFile]) -> Result<()> {
    let mut statement = connection.prepare(sql!("write/code_file"))?;
    for file in files {
        let (link, crc) = file.debug_link.clone().unzip();
        let original = file.original.as_ref().map(|it| it.as_os_str().as_bytes());
        let (key, path, id) = (file.key, &file.path, &file.build_id);
        statement.execute(params![
            run_id,
            key,
            path,
            id,
            link,
            crc,
            file.package,
            original
        ])?;
    }
    Ok(())
}

impl Store {
    /// The run's programs and libraries that had no debug information in the guest.
    pub fn code_files(&self, run: &Run) -> Result<Vec<CodeFile>> {
        self.all(sql!("read/code_files"), [&run.name], |row| {
            let original: Option<Vec<u8>> = row.get("original")?;
            Ok(CodeFile {
                key: row.get("key")?,
                path: row.get("path")?,
                build_id: row.get("build_id")?,
                debug_link: Option::zip(row.get("debug_link")?, row.get("debug_link_crc")?),
                package: row.get("package")?,
                original: original.map(|it| OsString::from_vec(it).into()),
            })
        })
    }
}

/// Passes each of a run's call stacks that lacks debug information through `rename`, in one
/// transaction. Returns how many have changed.
pub fn rename_stacks(
    path: &Path,
    run: &Run,
    rename: &mut dyn FnMut(&[Frame]) -> Vec<Frame>,
) -> Result<u64> {
    check_can_save(path, None)?;
    Error::naming(path, || {
        let mut connection = file::open_or_create(path)?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let (sql, name) = (sql!("read/unresolved_stacks"), [&run.name]);
        let ids: Vec<i64> = collect(&transaction, sql, name, |row| row.get(0))?;
        let releases: Vec<(i64, i64, String)> =
            collect(&transaction, sql!("read/release_stacks"), name, |row| {
                row.try_into()
            })?;
        let stack_of = |id: i64| collect(&transaction, sql!("read/stack"), [id], frame);
        let mut changed = 0;
        for id in ids {
            let old = stack_of(id)?;
            let new = rename(&old);
            if new != old {
                changed += 1;
                transaction.execute(sql!("write/no_frames"), [id])?;
                insert_stacks(&transaction, id, &[new])?;
            }
        }
        for (id, stack, kind) in releases.into_iter().filter(|_| changed > 0) {
            if let Some(&kind) = ReleaseKind::ALL.iter().find(|it| it.name() == kind) {
                let depth = freer_depth(&stack_of(stack)?, kind);
                transaction.execute(sql!("write/freer_depth"), params![id, depth])?;
            }
        }
        transaction.commit()?;
        Ok(changed)
    })
}

fn frame(row: &Row) -> rusqlite::Result<Frame> {
    let address = Option::zip(row.get("file_key")?, row.get("file_offset")?);
    Ok(Frame {
        function: row.get("function")?,
        object: row.get("object")?,
        source: Option::zip(row.get("file")?, row.get("line")?),
        is_inlined: row.get("inlined")?,
        shape: None,
        unresolved: address.map(|(file, offset): (_, i64)| FileAddress {
            file,
            offset: offset.cast_unsigned(),
        }),
    })
}
