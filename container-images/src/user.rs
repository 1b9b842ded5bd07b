//! Looks an image's user up in its own `/etc/passwd` and `/etc/group`, as a container runtime does.

use std::fs;
use std::io;

use crate::{Kind, Tree, bad, limits, shown};

#[derive(Debug, PartialEq, Eq)]
pub struct User {
    pub id: u32,
    pub group: u32,
    /// All groups, the first one too.
    pub groups: Vec<u32>,
    pub home: String,
}

/// Each line as its name, its number, and all of its fields.
fn table(tree: &Tree, path: &str) -> io::Result<Vec<(String, u32, Vec<String>)>> {
    let bytes = match tree.find(path).map(|id| &tree[id].kind) {
        Some(Kind::File(contents, ..=limits::DESCRIPTION_BYTES)) => fs::read(contents)?,
        Some(Kind::File(..)) => return Err(bad(format!("its {path} is too large"))),
        _ => Vec::new(),
    };
    let text = String::from_utf8_lossy(&bytes);
    let lines = text
        .lines()
        .filter(|it| !it.contains('\0'))
        .filter_map(|line| {
            let fields = Vec::from_iter(line.split(':').map(str::to_owned));
            Some((fields[0].clone(), fields.get(2)?.parse().ok()?, fields))
        });
    Ok(lines.collect())
}

impl User {
    /// `named` is [`crate::Image::user`].
    pub fn find(named: &str, tree: &Tree) -> io::Result<Self> {
        let (user, group) = named.split_once(':').unwrap_or((named, ""));
        let user = if user.is_empty() { "0" } else { user };
        let (users, groups) = (table(tree, "/etc/passwd")?, table(tree, "/etc/group")?);
        let missing =
            |what, name, file| bad(format!("its {what} `{}` is not in its {file}", shown(name)));

        let number: Option<u32> = user.parse().ok();
        let entry = users
            .iter()
            .find(|it| number.map_or(it.0 == user, |id| it.1 == id));
        let field = |index| {
            entry
                .and_then(|it| it.2.get(index))
                .filter(|it: &&String| !it.is_empty())
        };
        let id = (number.or(entry.map(|it| it.1)))
            .ok_or_else(|| missing("user", user, "/etc/passwd"))?;
        let mut ids = Vec::new();
        if group.is_empty() {
            ids.push(field(3).and_then(|it| it.parse().ok()).unwrap_or(0));
            let is_member = |name: &str| entry.is_some_and(|it| it.0 == name);
            let joined = groups
                .iter()
                .filter(|it| it.2.get(3).is_some_and(|it| it.split(',').any(is_member)));
            ids.extend(joined.map(|it| it.1));
        } else {
            let by_name = || groups.iter().find(|it| it.0 == group).map(|it| it.1);
            let id = group.parse().ok().or_else(by_name);
            ids.push(id.ok_or_else(|| missing("group", group, "/etc/group"))?);
        }
        let group = ids[0];
        ids.sort_unstable();
        ids.dedup();
        Ok(Self {
            id,
            group,
            groups: ids,
            home: field(5).cloned().unwrap_or("/".into()),
        })
    }
}
