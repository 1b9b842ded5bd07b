//! The two scripts that hold an image's user, environment, folder and entry point.

use std::path::Path;

use linger_build_cache::{Result, files};
use linger_container_images::{Image, Tree, User};

/// A `run` step also finds the programs in here.
pub const COMMANDS: &str = "/usr/lib/linger/commands";
const OWN_SHELL: &str = "/usr/lib/linger/bin/sh";

fn quoted<'a>(words: impl IntoIterator<Item = &'a String>) -> String {
    let each = words
        .into_iter()
        .map(|it| format!("'{}'", it.replace('\'', r"'\''")));
    Vec::from_iter(each).join(" ")
}

/// Writes the scripts under `root`. `programs/agent/image.c` explains the agent's arguments.
pub fn write(image: &Image, user: &User, tree: &Tree, root: &Path) -> Result<()> {
    let agent = quoted(&[
        "/usr/lib/linger/agent".into(),
        tree.find("/bin/sh").map_or(OWN_SHELL, |_| "/bin/sh").into(),
        format!("HOME={}", image.variable("HOME").unwrap_or(&user.home)),
        user.id.to_string(),
        user.group.to_string(),
        Vec::from_iter(user.groups.iter().map(u32::to_string)).join(","),
    ]);
    let variables = image.environment.iter().map(|(name, value)| match &**name {
        "PATH" => format!("PATH={value}:{COMMANDS}"),
        _ => format!("{name}={value}"),
    });
    let variables = quoted(&Vec::from_iter(variables));
    let start = format!(
        "#!{OWN_SHELL}\ncd {} || exit\n",
        quoted([&image.working_folder])
    );
    let (entry_point, arguments) = (quoted(&image.entry_point), quoted(&image.default_arguments));

    let start_agent =
        format!("{start}exec env -i -- HOME=/root HOSTNAME=linger {variables} {agent}\n");
    let start_image = format!(
        "{start}[ $# -gt 0 ] || set -- {arguments}\n\
         set -- {entry_point} \"$@\"\n\
         : \"${{1?the image has no entry point, so name a program}}\"\n\
         exec {agent} \"$@\"\n"
    );
    for (path, text) in [
        ("start-agent", start_agent),
        ("commands/linger-start", start_image),
    ] {
        let path = root.join("usr/lib/linger").join(path);
        files::write(&path, text)?;
        files::set_mode(&path, 0o755)?;
    }
    Ok(())
}
