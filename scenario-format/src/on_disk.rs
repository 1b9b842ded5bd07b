//! The `[on_disk]` table.

use std::collections::HashSet;
use std::path::{Component, Path};

use crate::error::Parsed;
use crate::fields::Field;
use crate::script::Text;
use crate::template::Expander;

pub(crate) fn read(table: Field, expander: &mut Expander) -> Parsed<Vec<(String, Text)>> {
    let mut files = Vec::new();
    let mut paths = HashSet::new();
    for field in table.table()?.fields() {
        let path = Path::new(field.key);
        let has_parent = path.components().any(|part| part == Component::ParentDir);
        if !path.is_absolute() || has_parent || field.key.ends_with('/') || field.key.contains('\0')
        {
            return Err(field
                .bad_key(format!(
                    "`{}` is not the absolute path of a file",
                    field.key
                ))
                .help(r#"write it in quotes, with no `..`, as in: "/root/key" = "{{key}}""#));
        }
        if !paths.insert(path) {
            return Err(field.bad_key("an earlier key names the same file"));
        }
        files.push((field.key.to_owned(), expander.text(field)?));
    }
    Ok(files)
}
